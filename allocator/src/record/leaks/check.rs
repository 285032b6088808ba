//! When a scan is made, and who hears of it.
//!
//! The last scan comes after all other exit handlers and destructors, or at `_exit`. That may be called
//! from a signal handler, so a scan takes no lock of the heap's or of libc's.

use core::ffi::{c_int, c_void};
use core::mem;
use core::ops::Range;
use core::sync::atomic::Ordering::Relaxed;
use core::sync::atomic::{AtomicBool, AtomicU32};

use tapmalloc_reloc::Hook;
use tapmalloc_trace::{Obstacle, Record, Scan};

use super::caution;
use super::context::with_stack_pointer;
use super::exit;
use super::findings::{self, Emit, Findings};
use super::stop::{self, Purpose};
use super::tracker::Tracker;
use crate::config::Key;
use crate::hub::profiler::Leaks;
use crate::os::memory::page_size;
use crate::os::{errno, line, schedule, signals, stack};
use crate::record::descendants;
use crate::record::recorder::Recorder;
use crate::record::support::IS_SANDBOXED;
use crate::sync::Turn;

const STACK_SIZE: usize = 256 << 10;

pub(super) static EXIT_NOW: Hook = Hook::new(c"_exit", exit_now as *const ());

static HAS_OTHER_MALLOC: AtomicBool = AtomicBool::new(false);
/// The last process to have had its last scan.
static ENDED: AtomicU32 = AtomicU32::new(0);

pub(super) fn note_malloc(is_another_s: bool) {
    HAS_OTHER_MALLOC.store(is_another_s, Relaxed);
}

with_stack_pointer!(pub(super) fn at_exit(*mut c_void) = after_handlers);
with_stack_pointer!(fn exit_now(c_int) = before_end);
with_stack_pointer!(
    /// Returns an [`Obstacle`], or 0 once it has filled in the totals.
    pub(crate) fn on_demand(*mut Leaks) -> u32 = when_asked
);

/// Whether this process has a last scan to give to anyone.
fn is_awaited() -> bool {
    descendants::settle_fork();
    let session = Recorder::get().and_then(Recorder::running);
    session.is_some_and(|it| it.process == schedule::process_id())
        || caution::is_asked_for() && Tracker::get().is_some_and(Tracker::has_own_blocks)
}

extern "C" fn after_handlers(_: *mut c_void, stack_pointer: usize) {
    at_end(exit::caller_of(stack_pointer));
}

fn at_end(stack_pointer: usize) {
    if IS_SANDBOXED.load(Relaxed) {
        let flags = describe(Err(Obstacle::Sandbox), Scan::AT_END).flags;
        let session = Recorder::get().and_then(Recorder::running);
        session.inspect(|it| it.output.end_sandboxed(flags));
    } else if is_awaited() {
        _ = check(stack_pointer, Scan::AT_END);
    }
}

unsafe extern "C" fn before_end(status: c_int, stack_pointer: usize) {
    at_end(stack_pointer);
    // SAFETY: the original is libc's `_exit`.
    unsafe { mem::transmute::<*const (), unsafe extern "C" fn(c_int)>(EXIT_NOW.original())(status) }
}

unsafe extern "C" fn when_asked(totals: *mut Leaks, stack_pointer: usize) -> u32 {
    let result = (Tracker::get().ok_or(Obstacle::Off)).and_then(|_| check(stack_pointer, 0));
    // SAFETY: the caller lends the totals for writing.
    result.map_or_else(
        |obstacle| obstacle as u32,
        |found| unsafe { (totals.write(found), 0).1 },
    )
}

/// Scans with the calling thread's roots from `stack_pointer` up, and tells whoever listens.
#[inline(never)]
fn check(stack_pointer: usize, flags: u32) -> Result<Leaks, Obstacle> {
    static TURN: Turn = Turn::new();
    let mut result = Err(Obstacle::NoMemory);
    let mut work = || result = check_on(own_stack(), stack_pointer, flags);
    // A thread that waits for its turn must stop for the one that has it.
    let mask = signals::change_mask(libc::SIG_SETMASK, !signals::only(stop::SIGNAL));
    errno::preserve(|| {
        TURN.take(|| {
            if flags & Scan::AT_END == 0 || is_first_end() {
                // SAFETY: all signals are blocked, and a scan needs under half of that stack.
                signals::all_blocked(|| unsafe { stack::on_new(STACK_SIZE, &mut work) });
            }
        });
    });
    signals::change_mask(libc::SIG_SETMASK, mask);
    result
}

fn is_first_end() -> bool {
    let process = schedule::process_id();
    ENDED.swap(process, Relaxed) != process
}

/// The new stack, when called from its first small frames.
#[inline(always)]
fn own_stack() -> Range<usize> {
    let local = 0_u8;
    let top = core::hint::black_box(&raw const local)
        .addr()
        .next_multiple_of(page_size());
    top - STACK_SIZE..top
}

#[inline(never)]
fn check_on(own_stack: Range<usize>, stack_pointer: usize, flags: u32) -> Result<Leaks, Obstacle> {
    let tracker = Tracker::get().inspect(|tracker| tracker.enter());
    let is_last = flags & Scan::AT_END != 0;
    let purpose = match is_last {
        false => Purpose::OnDemand,
        true if caution::is_asked_for() => Purpose::AtEnd,
        true => Purpose::Unasked,
    };
    let findings = tracker.ok_or(Obstacle::Off).and_then(|tracker| {
        let objection = is_last.then(|| caution::objection(tracker.allocations_of_fork()));
        objection.flatten().map_or(Ok(()), Err)?;
        Findings::scan(tracker, stack_pointer, own_stack, purpose)
    });
    let mut totals = (findings.as_ref().map(Findings::totals)).map_err(|&obstacle| obstacle);
    let findings = findings.as_ref().ok();
    let lacks_registers = findings.is_some_and(|it| it.lacks_registers);
    let scan = describe(
        totals,
        flags | (u32::from(lacks_registers) * Scan::LACKS_REGISTERS),
    );
    if is_last {
        write_to_trace(findings, scan);
    }
    match tracker.and_then(|tracker| Some((tracker, tracker.channel?))) {
        Some((tracker, channel)) => {
            // The command has applied the suppressions.
            if let (Some(answer), Ok(it)) = (
                findings::send(channel, tracker, findings, scan),
                &mut totals,
            ) {
                [
                    it.lost_bytes,
                    it.lost_blocks,
                    it.indirect_bytes,
                    it.indirect_blocks,
                ] = answer.map(|it| it as usize);
            }
        }
        None if is_last && Key::Leaks.is_on() && Key::Record.get().is_none() => summarise(totals),
        None => {}
    }
    totals
}

fn describe(totals: Result<Leaks, Obstacle>, flags: u32) -> Scan {
    let is_bypassed = HAS_OTHER_MALLOC.load(Relaxed)
        && Tracker::get().is_none_or(|it| !it.has_heard_malloc.load(Relaxed));
    Scan {
        obstacle: totals.err().map_or(0, |obstacle| obstacle as u32),
        flags: flags | (u32::from(is_bypassed) * Scan::OTHER_MALLOC),
        reachable_bytes: totals.map_or(0, |it| it.reachable_bytes as u64),
        reachable_blocks: totals.map_or(0, |it| it.reachable_blocks as u64),
    }
}

fn write_to_trace(findings: Option<&Findings>, scan: Scan) {
    let Some(session) = Recorder::get().and_then(Recorder::running) else {
        return;
    };
    let (time, mut has_run) = (session.ticks(session.settings.clock.now()), false);
    // In one lane, so that they stay in order. They are of no use in a later piece.
    session.note(&mut |lane| {
        let emit: Emit<'_> = &mut |record| {
            lane.stream.write(&session.output, time, record);
            lane.stream.chunk.is_some().then_some(())
        };
        if !mem::replace(&mut has_run, true) {
            findings.and_then(|findings| findings.emit(&mut |_, _, _| Some(()), emit));
            emit(&Record::Scan(scan));
        }
    });
}

fn summarise(totals: Result<Leaks, Obstacle>) {
    match totals {
        Ok(Leaks { lost_blocks: 0, .. }) => {}
        Ok(it) => line::report(format_args!(
            "{} bytes are lost, and {} more through those. `tapmalloc leaks` shows where they came from.",
            it.lost_bytes, it.indirect_bytes
        )),
        Err(obstacle) => line::report(format_args!(
            "this process is not checked for leaks: {obstacle}"
        )),
    }
}
