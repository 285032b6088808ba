//! What `/proc` says of the process's threads. Call it where a descriptor may be opened.

use core::ffi::{CStr, c_long};
use core::fmt::Write;
use core::time::Duration;

use crate::os::file::File;
use crate::os::line::Text;
use crate::os::raw::{self, pointer};
use crate::os::{futex, signals};

pub(super) fn own_id() -> u32 {
    // SAFETY: the call has no arguments.
    unsafe { raw::call(libc::SYS_gettid, []) }.unwrap_or(0) as u32
}

/// Visits the id of each thread. False if the list cannot be read.
pub(super) fn each(visit: &mut dyn FnMut(u32)) -> bool {
    const LENGTH: usize = 16;
    const NAME: usize = 19;
    let Ok(folder) = File::open(c"/proc/self/task", libc::O_RDONLY | libc::O_DIRECTORY) else {
        return false;
    };
    let mut buffer = [0_u8; 2048];
    let is_read = loop {
        let arguments = [folder.0 as usize, pointer(&raw mut buffer), buffer.len()];
        // SAFETY: the buffer is writable for its length.
        let length = match unsafe { raw::call(libc::SYS_getdents64, arguments) } {
            Ok(length @ 1..) => length,
            end => break end.is_ok(),
        };
        let mut rest = buffer.get(..length).unwrap_or_default();
        while let Some(&[low, high]) = rest.get(LENGTH..LENGTH + 2)
            && let Some((entry, others)) =
                rest.split_at_checked(u16::from_ne_bytes([low, high]).max(1).into())
        {
            let name = entry
                .get(NAME..)
                .and_then(|name| CStr::from_bytes_until_nul(name).ok());
            if let Some(id) = name.and_then(|name| number(name.to_bytes())) {
                visit(id as u32);
            }
            rest = others;
        }
    };
    folder.close();
    is_read
}

/// Whether the ids in `/proc` are ours. They are not if it was mounted for another namespace.
pub(super) fn are_in_our_namespace(process: u32) -> bool {
    let mut name = [0_u8; 16];
    let arguments = [
        libc::AT_FDCWD as usize,
        pointer(c"/proc/self"),
        pointer(&raw mut name),
        name.len(),
    ];
    // SAFETY: the path is a C string, and the buffer has that room.
    let length = unsafe { raw::call(libc::SYS_readlinkat, arguments) };
    name.get(..length.unwrap_or(0)).and_then(number) == Some(process as usize)
}

pub(super) fn number(text: &[u8]) -> Option<usize> {
    let text = str::from_utf8(text).ok()?.trim_ascii();
    match text.strip_prefix("0x") {
        Some(digits) => usize::from_str_radix(digits, 16).ok(),
        None => text.parse().ok(),
    }
}

fn read<'a>(thread: u32, name: &str, buffer: &'a mut [u8]) -> Option<&'a [u8]> {
    let mut path = Text::<64>::ending_in(0);
    write!(path, "/proc/self/task/{thread}/{name}").ok()?;
    let file = File::open(
        CStr::from_bytes_until_nul(path.as_bytes()).ok()?,
        libc::O_RDONLY,
    )
    .ok()?;
    let text = file.read_at(0, buffer);
    file.close();
    Some(text).filter(|text| !text.is_empty())
}

/// Whether the thread may yet run the program's code: it is not ending, and is not one of the kernel's
/// workers, as for io_uring.
pub(super) fn runs_program(thread: u32) -> bool {
    // The flags of a thread that is exiting, and of the two kinds of worker.
    const ABSENT: usize = 0x4 | 0x10 | 0x4000;
    let mut buffer = [0; 256];
    // The name may hold anything, and ends at the last bracket.
    let rest =
        read(thread, "stat", &mut buffer).and_then(|it| it.rsplit(|&byte| byte == b')').next());
    let mut fields = rest.unwrap_or_default().split(|&byte| byte == b' ').skip(1);
    let is_alive = fields
        .next()
        .is_some_and(|state| !matches!(state, b"Z" | b"X"));
    is_alive && fields.nth(5).and_then(number).unwrap_or(0) & ABSENT == 0
}

/// Whether the thread is seen to block `signal`.
pub(super) fn blocks(thread: u32, signal: i32) -> bool {
    let mut buffer = [0; 4096];
    let status = read(thread, "status", &mut buffer).unwrap_or_default();
    let mask = (status.split(|&byte| byte == b'\n')).find_map(|line| line.strip_prefix(b"SigBlk:"));
    let mask =
        mask.and_then(|it| u64::from_str_radix(str::from_utf8(it).ok()?.trim_ascii(), 16).ok());
    mask.is_some_and(|mask| mask & signals::only(signal) != 0)
}

/// A system call in which a thread sleeps.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(super) struct Call {
    pub(super) number: usize,
    pub(super) arguments: [usize; 6],
    /// The stack pointer and the address of the next instruction. Zeros are no call.
    pub(super) place: [usize; 2],
}

impl Call {
    pub(super) fn of(thread: u32) -> Option<Self> {
        let mut buffer = [0; 256];
        let mut fields = read(thread, "syscall", &mut buffer)?.split(|&byte| byte == b' ');
        let mut call = Self::default();
        let all = [&mut call.number].into_iter().chain(&mut call.arguments);
        for field in all.chain(&mut call.place) {
            *field = number(fields.next()?)?;
        }
        Some(call)
    }

    /// Gives a thread that runs a little time to fall asleep. On a busy machine it may first have to
    /// wait for a processor, so the limit is on the time that it has used.
    pub(super) fn once_asleep(thread: u32) -> Option<Self> {
        const MOST_USED: Duration = Duration::from_millis(2);
        const MOST_PAUSES: u32 = 2000;
        let start = time_used(thread)?;
        for _ in 0..MOST_PAUSES {
            if let call @ Some(_) = Self::of(thread) {
                return call;
            } else if !runs_program(thread) || time_used(thread)? > start + MOST_USED {
                break;
            }
            _ = futex::sleep(Duration::from_micros(250));
        }
        None
    }

    /// Whether it only waits, so that a signal cannot leave it half done, as it can a `write`.
    pub(super) fn only_waits(&self) -> bool {
        let takes_any = |flags: usize| flags & libc::MSG_WAITALL as usize == 0;
        match self.number as c_long {
            libc::SYS_recvfrom => takes_any(self.arguments[3]),
            libc::SYS_recvmsg => takes_any(self.arguments[2]),
            #[cfg(target_arch = "x86_64")]
            libc::SYS_poll | libc::SYS_select | libc::SYS_epoll_wait | libc::SYS_pause => true,
            libc::SYS_futex
            | libc::SYS_futex_waitv
            | libc::SYS_nanosleep
            | libc::SYS_clock_nanosleep
            | libc::SYS_restart_syscall
            | libc::SYS_ppoll
            | libc::SYS_pselect6
            | libc::SYS_epoll_pwait
            | libc::SYS_epoll_pwait2
            | libc::SYS_rt_sigsuspend
            | libc::SYS_rt_sigtimedwait
            | libc::SYS_read
            | libc::SYS_readv
            | libc::SYS_accept
            | libc::SYS_accept4
            | libc::SYS_wait4
            | libc::SYS_waitid
            | libc::SYS_flock
            | libc::SYS_msgrcv
            | libc::SYS_mq_timedreceive
            | libc::SYS_semop
            | libc::SYS_semtimedop => true,
            _ => false,
        }
    }
}

/// The thread's time on a processor.
fn time_used(thread: u32) -> Option<Duration> {
    const SCHEDULED_TIME_OF_THREAD: i32 = 6;
    let (clock, mut time) = (!(thread as i32) << 3 | SCHEDULED_TIME_OF_THREAD, [0_u64; 2]);
    // SAFETY: the array is as large as a `timespec`.
    unsafe {
        raw::call(
            libc::SYS_clock_gettime,
            [clock as usize, pointer(&raw mut time)],
        )
    }
    .ok()?;
    Some(Duration::from_nanos(time[0] * 1_000_000_000 + time[1]))
}
