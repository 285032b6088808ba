//! What the leak check leaves undone where only a recording was asked for, which must not disturb the program.
//!
//! It then makes no scan in a sandbox that the program has set up or in a short-lived fork of a large
//! process, stops only threads that are safe to stop, and clears only small blocks.

use core::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use tapmalloc_trace::Obstacle;

use super::tasks;
use crate::config::Key;
use crate::os::{file, task};

const LARGEST_CLEARED: usize = 4096;

/// What [`filters`] gave at the start.
static FIRST_FILTERS: AtomicUsize = AtomicUsize::new(0);

/// Whether the leak check was asked for by name.
pub(super) fn is_asked_for() -> bool {
    Key::Leaks.is_on() || Key::LeaksSocket.get().is_some()
}

/// The size up to which new blocks are cleared.
pub(super) fn largest_cleared() -> usize {
    if is_asked_for() {
        usize::MAX
    } else {
        LARGEST_CLEARED
    }
}

/// Grows with the thread's seccomp mode and its number of filters. The recorder reads this file too.
#[inline(never)]
fn filters() -> usize {
    let mut buffer = [0; 8192];
    let lines =
        file::read_small(c"/proc/thread-self/status", &mut buffer).split(|&byte| byte == b'\n');
    let values = lines.filter(|line| line.starts_with(b"Seccomp"));
    (values.filter_map(|line| tasks::number(line.rsplit(|&byte| byte == b':').next()?))).sum()
}

pub(super) fn note_start() {
    if !is_asked_for() {
        FIRST_FILTERS.store(filters(), Relaxed);
    }
}

/// Why the last scan must be left out, if it must. Threads are looked at as they are stopped.
pub(super) fn objection(allocations_of_fork: Option<u32>) -> Option<Obstacle> {
    if is_asked_for() {
        None
    } else if filters() > FIRST_FILTERS.load(Relaxed) {
        // One that `sandbox` has missed.
        Some(Obstacle::Sandbox)
    } else {
        allocations_of_fork
            .is_some_and(is_short_fork)
            .then_some(Obstacle::Fork)
    }
}

/// Whether a fork has done far less than a scan of what it inherited would take.
fn is_short_fork(allocations: u32) -> bool {
    const ALWAYS_SCANNED: u64 = 16 << 20;
    /// To read this many bytes takes about as long as to record a few calls.
    const PER_ALLOCATION: u64 = 4096;
    let allowed = ALWAYS_SCANNED + u64::from(allocations) * PER_ALLOCATION;
    task::resident().is_some_and(|(bytes, _)| bytes > allowed)
}
