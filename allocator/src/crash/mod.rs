//! The report of a heap bug: what it is, and the stacks that found it, freed the block and made it.
//!
//! The heap may be corrupt, any lock may be held, and the thread's stack may be nearly full. So a
//! report allocates nothing, waits only for another report, and runs on a stack of its own. Its first
//! line is written before anything that could fail. It may call `os`, `sync` and `config`.

#![allow(unsafe_code)]

mod history;
mod text;

use core::ffi::CStr;
use core::fmt::{self, Write};
use core::sync::atomic::{AtomicU32, Ordering::Relaxed};

pub(crate) use tapmalloc_trace::Position;

pub(crate) use self::history::{Deed, History, Source};
use self::text::Report;
use crate::config::Key;
use crate::os::line::{self, Text};
use crate::os::{errno, filter, schedule, signals, stack};
use crate::sync::Turn;

/// Holds a [`Report`] a few times over, as a build without optimisation copies it.
const STACK_SIZE: usize = 1 << 20;
/// For so many pauses, about a second, `exit` waits for a reporting thread to end the process.
const EXIT_PAUSES: u32 = 10_000;

static TURN: Turn = Turn::new();
/// The last process to begin a report, and its thread.
static REPORTER: [AtomicU32; 2] = [const { AtomicU32::new(0) }; 2];

/// Reports `fault` at `address`, as found by the caller, and aborts.
#[cold]
#[inline(never)]
pub(crate) fn stop(fault: &str, address: usize) -> ! {
    report(format_args!("{fault}"), address, Position::here());
    // SAFETY: `abort` has no preconditions.
    unsafe { libc::abort() }
}

/// Reports `fault` at `address`, as found at `position` on the calling thread's stack.
#[cold]
pub(crate) fn report(fault: fmt::Arguments<'_>, address: usize, position: Position) {
    let headline = || line::report(format_args!("{fault}: {address:#x}"));
    let mut whole = || {
        TURN.take(|| {
            REPORTER[0].store(schedule::process_id(), Relaxed);
            REPORTER[1].store(schedule::thread_id(), Relaxed);
            headline();
            errno::preserve(|| print_stacks(address, position));
        });
    };
    // SAFETY: signals are blocked, and the stack is ample.
    if !signals::all_blocked(|| unsafe { stack::on_new(STACK_SIZE, &mut whole) }) {
        headline();
    }
}

#[inline(never)]
fn print_stacks(address: usize, position: Position) {
    let mut report = Report::new();
    report.heading("found", schedule::thread_id());
    position.walk(&mut |module, address| report.frame(module, address));
    let history = History::of(address);
    history.inspect(|history| report.history(history, address));
    if !print_with_names(report.as_bytes(), history.is_none().then_some(address)) {
        line::write_bytes(libc::STDERR_FILENO, report.as_bytes());
    }
}

/// Has the command print `text`, if a setting says where that is. It adds what the process's trace
/// knows of the block at `unknown`.
fn print_with_names(text: &[u8], unknown: Option<usize>) -> bool {
    let Some(command) = Key::Symbolizer.text() else {
        return false;
    };
    let mut option = Text::<48>::ending_in(0);
    _ = match unknown {
        Some(address) => write!(option, "--parents-block={address}"),
        None => write!(option, "-"),
    };
    let option = CStr::from_bytes_until_nul(option.as_bytes()).unwrap_or_default();
    filter::to_standard_error(&[command, c"symbolize", option], text)
}

/// For `exit`: a report takes time, in which another thread must not end the process with success.
#[inline(always)]
pub(crate) fn wait_for_report() {
    #[cold]
    #[inline(never)]
    fn wait() {
        let [process, thread] = REPORTER.each_ref().map(|id| id.load(Relaxed));
        if process == schedule::process_id() && thread != schedule::thread_id() {
            TURN.take(|| ());
            let mut round = 0;
            while round < EXIT_PAUSES {
                schedule::pause(&mut round);
            }
        }
    }
    if REPORTER[0].load(Relaxed) != 0 {
        wait();
    }
}
