//! Starts the program, passes signals on to it, and waits for it and for all its descendants.

#![allow(unsafe_code)]

use std::fs::File;
use std::io::{self, Read};
use std::os::fd::{AsRawFd, FromRawFd};
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::{Command, ExitStatus};
use std::time::{Duration, Instant};
use std::{mem, ptr};

use anyhow::{Context, Result};

use super::ledger::Ledger;
use super::socket::Socket;
use crate::launch;

const PASSED_ON: [libc::c_int; 6] = [
    libc::SIGHUP,
    libc::SIGINT,
    libc::SIGQUIT,
    libc::SIGTERM,
    libc::SIGUSR1,
    libc::SIGUSR2,
];
/// How often the ledger looks for processes that have gone, so that it does so before their ids are used again.
const SWEEP: Duration = Duration::from_millis(200);

pub struct Supervisor {
    program: libc::pid_t,
    /// A `signalfd`.
    signals: File,
}

impl Supervisor {
    pub fn start(mut command: Command) -> Result<Self> {
        // SAFETY: zeros are valid sets, each call writes only to those, and the descriptor is new. The
        // closure makes calls that are safe after a fork.
        let signals = unsafe {
            let (mut set, mut before): (libc::sigset_t, libc::sigset_t) = mem::zeroed();
            for signal in PASSED_ON.into_iter().chain([libc::SIGCHLD]) {
                libc::sigaddset(&raw mut set, signal);
            }
            libc::sigprocmask(libc::SIG_BLOCK, &raw const set, &raw mut before);
            // If it were ignored, the kernel would discard the program's status.
            let on_child = libc::signal(libc::SIGCHLD, libc::SIG_DFL);
            command.pre_exec(move || {
                libc::signal(libc::SIGCHLD, on_child);
                libc::sigprocmask(libc::SIG_SETMASK, &raw const before, ptr::null_mut());
                Ok(())
            });
            // Orphans become our children, so we know when the last has ended.
            libc::prctl(libc::PR_SET_CHILD_SUBREAPER, 1_usize);
            match libc::signalfd(-1, &raw const set, libc::SFD_CLOEXEC | libc::SFD_NONBLOCK) {
                -1 => return Err(io::Error::last_os_error()).context("cannot wait for signals"),
                descriptor => File::from_raw_fd(descriptor),
            }
        };
        let program = launch::spawn(command)?.cast_signed();
        Ok(Self { program, signals })
    }

    pub fn program(&self) -> libc::pid_t {
        self.program
    }

    /// Serves `socket` until all processes have ended, or `patience` after the program has. Returns the
    /// program's status.
    pub fn wait(
        mut self,
        mut socket: Socket,
        ledger: &mut Ledger,
        patience: Duration,
    ) -> Result<ExitStatus> {
        let (mut ended, mut next_sweep) = (None, Instant::now() + SWEEP);
        loop {
            let is_told_to_end = self.pass_signals_on(ended.is_none());
            let mut gone = Vec::new();
            let has_children = reap(|id, status| {
                if id == self.program {
                    ended = Some((status, Instant::now() + patience));
                }
                gone.push((id, Some(status)));
            });
            let is_over = |&(_, deadline): &(_, Instant)| {
                !has_children || is_told_to_end || Instant::now() >= deadline
            };
            let end = ended.filter(is_over);
            if end.is_some() || Instant::now() >= next_sweep {
                gone.extend(ledger.open().filter(|&id| !exists(id)).map(|id| (id, None)));
                next_sweep = Instant::now() + SWEEP;
            }
            // What a process has sent is read before it is taken for gone.
            while !socket
                .serve(|message| ledger.take(&message))
                .context("cannot read the program's reports")?
            {
                if !self.sleep(&socket) {
                    break;
                }
            }
            gone.into_iter()
                .for_each(|(id, status)| ledger.note_gone(id, status));
            if let Some((status, _)) = end {
                return Ok(status);
            }
            self.sleep(&socket);
        }
    }

    /// False if nothing has come on the socket.
    fn sleep(&self, socket: &Socket) -> bool {
        let all = [self.signals.as_raw_fd()]
            .into_iter()
            .chain(socket.descriptors());
        let mut all: Vec<_> = all
            .map(|fd| libc::pollfd {
                fd,
                events: libc::POLLIN,
                revents: 0,
            })
            .collect();
        // SAFETY: the list has that many entries.
        unsafe { libc::poll(all.as_mut_ptr(), all.len() as _, SWEEP.as_millis() as _) };
        all[1..].iter().any(|it| it.revents != 0)
    }

    /// True if a signal came that asks this process to end.
    fn pass_signals_on(&mut self, is_running: bool) -> bool {
        let (mut bytes, mut has_come) = ([0; size_of::<libc::signalfd_siginfo>()], false);
        while self.signals.read_exact(&mut bytes).is_ok() {
            // SAFETY: any bytes are valid for it.
            let info: libc::signalfd_siginfo = unsafe { mem::transmute(bytes) };
            let signal = info.ssi_signo.cast_signed();
            has_come |= signal != libc::SIGCHLD;
            // A terminal sends these two to the whole group, so the program has them already.
            let is_typed =
                info.ssi_code == libc::SI_KERNEL && [libc::SIGINT, libc::SIGQUIT].contains(&signal);
            if is_running && signal != libc::SIGCHLD && !is_typed {
                // SAFETY: the program has not been reaped, so the id is still its own.
                unsafe { libc::kill(self.program, signal) };
            }
        }
        has_come && !is_running
    }
}

/// Visits each child that has ended. False if there are no others.
fn reap(mut visit: impl FnMut(libc::pid_t, ExitStatus)) -> bool {
    loop {
        let mut status = 0;
        // SAFETY: the status is writable.
        match unsafe { libc::waitpid(-1, &raw mut status, libc::WNOHANG | libc::__WALL) } {
            id @ 1.. => visit(id, ExitStatus::from_raw(status)),
            result => return result == 0,
        }
    }
}

fn exists(process: libc::pid_t) -> bool {
    // SAFETY: the call takes no pointer.
    unsafe { libc::getpgid(process) >= 0 }
}
