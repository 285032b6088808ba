//! What the leak check leaves undone where only a recording was asked for, which must not disturb the program.
//!
//! It then sends no signal, makes no new system call in a sandbox that the program has set up, and clears
//! only small blocks.

use core::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use super::tasks;
use crate::config::Key;
use crate::os::{file, isolated, threads};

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

/// Whether the scan at `exit` must be left out.
pub(super) fn forbids_scan() -> bool {
    !is_asked_for() && (filters() > FIRST_FILTERS.load(Relaxed) || has_other_threads())
}

fn has_other_threads() -> bool {
    // One that has been joined is still listed for a moment.
    let own = tasks::own_id();
    threads::count().is_some_and(|count| count > 1)
        && isolated::run(None, |_| {
            let (reader, mut is_found) = (tasks::own_id(), false);
            let is_read = tasks::each(&mut |id| {
                is_found = is_found || id != own && id != reader && tasks::runs_program(id)
            });
            is_found || !is_read
        })
}
