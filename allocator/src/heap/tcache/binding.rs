//! Which arena a thread is bound to, and when it moves to another.
//!
//! Any thread may use any arena under its lock, so a move is only ever a matter of speed or
//! footprint, and may happen at any point of the slow path.

use core::ptr;
use core::sync::atomic::Ordering::Relaxed;

use crate::heap::base::CACHES;
use crate::heap::central::{Arena, table};
use crate::os::process::coarse_milliseconds;
use crate::thread::Cache;

/// Less spare memory than this is not worth moving for.
const WORTH_A_MOVE: usize = 2 << 20;
/// An arena that nothing was allocated from for this many milliseconds is idle.
const IDLE_AFTER: u64 = 24;

#[inline]
pub(crate) fn arena_of(cache: &Cache) -> &'static Arena {
    table::get(cache.arena()).unwrap_or(table::first())
}

/// Moves the thread to `arena`, which has counted it in.
fn move_to(cache: &Cache, arena: &Arena) {
    arena_of(cache).leave();
    CACHES.lock().set_arena(cache, arena.index);
}

/// The thread's arena is contended. If threads share it while another has none, this one moves.
#[cold]
pub(crate) fn avoid_contention(cache: &Cache) {
    if arena_of(cache).threads() > 1
        && let Some(vacant) = table::join_vacant()
    {
        move_to(cache, vacant);
    }
}

/// The thread's arena is taking fresh pages. If another has many to spare and is not using them,
/// as when its thread has exited or is asleep, the thread moves there.
pub(crate) fn follow_spare_memory(cache: &Cache, own: &Arena) {
    let spare = own.gauges.spare.load(Relaxed);
    let least = WORTH_A_MOVE.max(spare.saturating_sub(own.gauges.ahead.load(Relaxed)) * 2);
    let is_idle = |other: &Arena| {
        let (gauges, now) = (&other.gauges, coarse_milliseconds());
        let allocations = gauges.allocations.load(Relaxed);
        if gauges.allocations_seen.swap(allocations, Relaxed) != allocations {
            gauges.busy_at.store(now, Relaxed);
            return other.threads() == 0;
        }
        // A thread that only waits for a processor looks idle too, but has little to spare.
        let mostly_spare = gauges.spare.load(Relaxed) >= gauges.occupied.load(Relaxed) / 2;
        mostly_spare || now >= gauges.busy_at.load(Relaxed) + IDLE_AFTER
    };
    let mut rich = table::all().filter(|other| {
        other.gauges.spare.load(Relaxed) >= least + other.gauges.ahead.load(Relaxed)
    });
    if let Some(idle) = rich.find(|other| !ptr::eq(*other, own) && is_idle(other)) {
        idle.enter();
        move_to(cache, idle);
    }
}
