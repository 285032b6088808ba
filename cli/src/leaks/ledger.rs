//! Follows each process from notice to notice, so that one whose last scan is missing has a name and a reason.
//!
//! An `exec` replaces the heap, so a program is not scanned then, and the next takes its place in the list.

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::os::unix::process::ExitStatusExt;
use std::path::{Path, PathBuf};
use std::process::ExitStatus;

use libc::pid_t;
use tapmalloc_trace::{Notice, Scan};

use super::findings::{Findings, Judge};
use super::socket::Message;
use crate::launch::program;
use crate::symbols::allocators;

#[derive(Default)]
pub struct Process {
    pub id: pid_t,
    pub command: Vec<String>,
    /// Its file, if an `exec` of it was seen.
    pub program: Option<PathBuf>,
    /// Those of its latest scan.
    pub findings: Findings,
    /// Why it had no last scan, in words that follow "it".
    pub unseen: Option<String>,
    /// A suppression names its program, so whatever it lost would not count.
    pub is_excused: bool,
}

impl Process {
    /// Why it counts as unseen, if it does.
    pub fn fault(&self) -> Option<&str> {
        self.unseen.as_deref().filter(|_| !self.is_excused)
    }
}

/// A process whose last scan is still to come.
#[derive(Default)]
struct Open {
    /// Its place in the list, if it has blocks of its own.
    index: Option<usize>,
    /// The program that it is becoming, and its user if that is known.
    next: Option<(PathBuf, Option<libc::uid_t>)>,
}

pub struct Ledger {
    judge: Judge,
    processes: Vec<Process>,
    open: BTreeMap<pid_t, Open>,
    /// The latest program to have had each list of arguments, which its forks have too.
    programs: BTreeMap<Vec<String>, PathBuf>,
    /// The allocator that each program links, if any.
    allocators: BTreeMap<PathBuf, Option<&'static str>>,
}

impl Ledger {
    /// The process `id` is becoming `program`.
    pub fn new(judge: Judge, id: pid_t, program: PathBuf) -> Self {
        let (index, next) = (None, Some((program, None)));
        Self {
            judge,
            processes: Vec::new(),
            programs: BTreeMap::new(),
            allocators: BTreeMap::new(),
            open: BTreeMap::from([(id, Open { index, next })]),
        }
    }

    pub fn open(&self) -> impl Iterator<Item = pid_t> {
        self.open.keys().copied()
    }

    /// The entry of a process, which is made if it has none.
    fn entry(processes: &mut Vec<Process>, id: pid_t, open: &mut Open) -> usize {
        *open.index.get_or_insert_with(|| {
            processes.push(Process {
                id,
                ..Process::default()
            });
            processes.len() - 1
        })
    }

    /// Returns the answer.
    pub fn take(&mut self, message: &Message<'_>) -> Vec<u8> {
        const BEGIN: u8 = Notice::Begin as u8;
        const EXEC: u8 = Notice::Exec as u8;
        const EXEC_FAILED: u8 = Notice::ExecFailed as u8;
        const FINDINGS: u8 = Notice::Findings as u8;
        let (id, body) = (message.sender.pid, message.body);
        let open = self.open.entry(id).or_default();
        match message.kind {
            BEGIN => {
                // What a scan on demand has found in the last program stays in the list.
                open.index = open
                    .index
                    .filter(|&it| self.processes[it].findings.leaks.is_empty());
                let index = Self::entry(&mut self.processes, id, open);
                let words = body
                    .strip_suffix(&[0])
                    .unwrap_or(body)
                    .split(|&byte| byte == 0);
                let command =
                    Vec::from_iter(words.map(|word| String::from_utf8_lossy(word).into_owned()));
                if let Some((path, _)) = open.next.take() {
                    self.programs.insert(command.clone(), path);
                }
                self.processes[index] = Process {
                    id,
                    program: self.programs.get(&command).cloned(),
                    command,
                    ..Process::default()
                };
            }
            EXEC => open.next = Some((OsStr::from_bytes(body).into(), Some(message.sender.uid))),
            EXEC_FAILED => open.next = None,
            FINDINGS => {
                // A notice that is cut short is that of a process that was killed.
                let Some((findings, scan)) = self.judge.read(body) else {
                    return Vec::new();
                };
                let (answer, index) = (
                    findings.answer(),
                    Self::entry(&mut self.processes, id, open),
                );
                let process = &mut self.processes[index];
                if scan.obstacle().is_none() {
                    process.findings = findings;
                }
                if scan.flags & Scan::AT_END != 0 {
                    process.unseen = match scan.obstacle() {
                        _ if scan.flags & Scan::OTHER_MALLOC != 0 => {
                            Some("it has a malloc of its own".into())
                        }
                        Some(obstacle) => Some(obstacle.to_string()),
                        None => (process.program.clone())
                            .and_then(|path| {
                                *self
                                    .allocators
                                    .entry(path)
                                    .or_insert_with_key(|it| allocators::linked_into(it))
                            })
                            .map(|name| format!("it has a malloc of its own, from {name}")),
                    };
                    self.open.remove(&id);
                }
                return answer;
            }
            _ => {}
        }
        Vec::new()
    }

    /// The process has ended, with `status` if it was our child.
    pub fn note_gone(&mut self, id: pid_t, status: Option<ExitStatus>) {
        let program = || {
            self.processes[self.open.get(&id)?.index?]
                .program
                .as_deref()
        };
        // It exits with an error at its start, unless it is told not to mind another library.
        let has_refused = status.is_none_or(|it| it.code().is_some())
            && program().is_some_and(program::links_asan);
        let reason = match status.and_then(|status| status.signal()) {
            _ if has_refused => "it is built with AddressSanitizer, which does not start beside tapmalloc. Build it without".into(),
            Some(signal) => format!("it was killed by {}", signal_name(signal)),
            None if status.is_some() => {
                "it ended without libc's exit, as Go programs do, or could not reach this command".into()
            }
            None => "it crashed or was killed, or could not reach this command".into(),
        };
        self.give_up(id, reason);
    }

    fn give_up(&mut self, id: pid_t, mut reason: String) {
        let Some(mut open) = self
            .open
            .remove(&id)
            .filter(|it| it.index.is_some() || it.next.is_some())
        else {
            return;
        };
        // A `tapmalloc leaks` within this one has answered for it.
        if matches!(&open.next, Some((path, _)) if path.as_os_str().is_empty()) {
            return;
        }
        let index = Self::entry(&mut self.processes, id, &mut open);
        let process = &mut self.processes[index];
        if let Some((path, user)) = open.next {
            let own = Path::new("/proc/self").metadata().ok().map(|it| it.uid());
            reason = match (program::obstacle(&path), user.filter(|&it| Some(it) != own)) {
                (Some(obstacle), _) => format!("it {obstacle}"),
                (_, Some(user)) => format!(
                    "it runs as user {user}, who cannot read the library in this user's cache folder"
                ),
                _ => match program::sanitizer(&path) {
                    Some(trouble) => format!("it {trouble}"),
                    None => format!(
                        "it never loaded the library, and {}",
                        reason.trim_start_matches("it ")
                    ),
                },
            };
            process.command = vec![path.to_string_lossy().into_owned()];
            process.program = Some(path);
        }
        process.unseen = Some(reason);
    }

    /// Gives up on those that still run.
    pub fn close(mut self) -> (Vec<Process>, Judge) {
        for id in Vec::from_iter(self.open()) {
            self.give_up(
                id,
                "it still runs. Raise --wait if it is about to end".into(),
            );
        }
        for process in self.processes.iter_mut().filter(|it| it.unseen.is_some()) {
            let path = process.program.as_ref().map(|path| path.to_string_lossy());
            let mut names = path
                .as_deref()
                .into_iter()
                .chain(process.command.first().map(String::as_str));
            process.is_excused = names.any(|name| self.judge.suppressions.covers_program(name));
        }
        (self.processes, self.judge)
    }
}

fn signal_name(signal: i32) -> String {
    const NAMES: &str = "HUP INT QUIT ILL TRAP ABRT BUS FPE KILL USR1 SEGV USR2 PIPE ALRM TERM";
    match NAMES.split(' ').nth((signal as usize).wrapping_sub(1)) {
        Some(name) => format!("SIG{name}"),
        None => format!("signal {signal}"),
    }
}
