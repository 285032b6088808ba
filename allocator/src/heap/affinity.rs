//! Which arena a thread allocates from, and when it moves to another.
//!
//! Any thread may use any arena under its lock, so a move is only ever a matter of speed or
//! footprint, and may happen at any point of the slow path.

use core::ptr;
use core::sync::atomic::Ordering::Relaxed;

use super::lifecycle::THREADS;
use super::shard::{self, Shard};
use crate::os::process::coarse_milliseconds;
use crate::thread::{self, Cache};

/// Less spare memory than this is not worth moving for.
const WORTH_A_MOVE: usize = 2 << 20;
/// An arena that nothing was drawn from for this many milliseconds is not in use.
const ASLEEP: u64 = 24;

/// The arena of the thread that has `cache`.
#[inline]
pub(super) fn arena_of(cache: &Cache) -> &'static Shard {
    shard::get(cache.arena.get()).unwrap_or(shard::first())
}

/// Makes `shard`, which has counted the thread in, the arena of `cache`.
pub(super) fn settle(cache: &Cache, shard: &Shard) {
    THREADS.lock().set_arena(cache, shard.index);
}

fn move_to(cache: &Cache, shard: &Shard) {
    arena_of(cache).leave();
    settle(cache, shard);
}

/// The calling thread found `busy` locked. If threads share it while another has none, it moves.
pub(super) fn note_contention(busy: &Shard) {
    if busy.threads() > 1
        && let Some(cache) = thread::cache().filter(|cache| cache.arena.get() == busy.index)
        && let Some(vacant) = shard::vacant()
    {
        move_to(cache, vacant);
    }
}

/// The thread's arena is taking fresh pages. If another has many to spare and is not using them,
/// as when its thread has exited or is asleep, the thread moves there. True if it did.
pub(super) fn follow_spare_memory(cache: &Cache, own: &Shard) -> bool {
    let least = WORTH_A_MOVE.max(own.gauges.spare.load(Relaxed) * 2);
    let is_idle = |other: &Shard| {
        let (gauges, now) = (&other.gauges, coarse_milliseconds());
        let draws = gauges.draws.load(Relaxed);
        if gauges.draws_seen.swap(draws, Relaxed) != draws {
            gauges.busy_at.store(now, Relaxed);
            return other.threads() == 0;
        }
        // A thread that only waits for a processor looks idle too, but has little to spare.
        let mostly_spare = gauges.spare.load(Relaxed) >= gauges.occupied.load(Relaxed) / 2;
        mostly_spare || now >= gauges.busy_at.load(Relaxed) + ASLEEP
    };
    let mut rich = shard::all().filter(|other| other.gauges.spare.load(Relaxed) >= least);
    let Some(idle) = rich.find(|other| !ptr::eq(*other, own) && is_idle(other)) else {
        return false;
    };
    idle.enter();
    move_to(cache, idle);
    true
}
