//! Decay: twice a second, each arena purges what it did not need in the last half second.
//!
//! A busy arena keeps a share of what it has in use, so a steady program makes no system calls. An idle
//! one keeps nothing, and idle threads lose their caches. The work is done on the slow path of `free`,
//! or by the background thread if there is one.

use core::sync::atomic::{AtomicU64, Ordering::Relaxed};

use super::{eager, purge, wake};
use crate::heap::base::{CACHES, Mode};
use crate::heap::central::prefault::UNIT;
use crate::heap::central::retention::{self, IS_HOLDING, IS_OVER};
use crate::heap::central::{Arena, free, table};
use crate::heap::direct;
use crate::heap::tcache::gc;
use crate::heap::vm::pages::{Caller, may_release};
use crate::os::process::coarse_milliseconds;
use crate::thread::Cache;

/// The milliseconds between two rounds of decay, and between two GCs of a cache.
pub(crate) const PERIOD: u64 = 500;
/// What a busy arena keeps, besides its share.
const BUSY_KEEPS: usize = 512 << 10;
/// One round looks into no more slabs than this in an arena, since a `free` waits for it.
const MOST_IN_SLABS: usize = 64 << 20;

/// When the next round of decay is due. 0 until the clock is first read.
static NEXT_ROUND: AtomicU64 = AtomicU64::new(0);

/// Does the purging and cache GC that is due. To be called on each slow path of `free`.
#[inline]
pub(crate) fn after_free(cache: Option<&Cache>) {
    let is_holding = IS_HOLDING.load(Relaxed);
    if let Some(cache) = cache.filter(|cache| cache.clock.is_due(is_holding)) {
        read_clock(cache, is_holding);
    }
    if IS_OVER.load(Relaxed) {
        eager::purge_excess();
    }
    wake::if_needed(cache, is_holding);
}

/// Does what is due, in a program whose threads may be too short to get to it.
pub(crate) fn after_thread_exit() {
    if may_release(Caller::Freeing) {
        direct::unmap_deferred();
        run_if_due(coarse_milliseconds());
    }
    after_free(None);
    wake::note_thread_exit();
}

#[inline(never)]
fn read_clock(cache: &Cache, is_holding: bool) {
    let (now, credit) = (coarse_milliseconds(), cache.clock.credit());
    if cache.clock.note(now, is_holding) >= 2 * PERIOD {
        cache.run.note_sleep();
    }
    let next_gc = &cache.clock.next_gc;
    let is_collected = now >= next_gc.get() && next_gc.replace(now + PERIOD) != 0;
    if is_collected {
        gc::collect(cache);
    }
    if is_collected || cache.clock.credit() < credit {
        (cache.bins()).for_each(|(_, bin)| bin.limit_credit(cache.clock.credit()));
    }
    run_if_due(now);
}

/// Runs a round of decay, unless the last was less than a period before `now`.
#[inline]
pub(crate) fn run_if_due(now: u64) {
    let due = NEXT_ROUND.load(Relaxed);
    if now >= due
        && may_release(Caller::Freeing)
        && (NEXT_ROUND.compare_exchange(due, now + PERIOD, Relaxed, Relaxed)).is_ok()
        && due != 0
    {
        run(now + PERIOD - due);
    }
}

#[cold]
fn run(elapsed: u64) {
    retention::begin_decay(elapsed);
    direct::unmap_deferred();
    gc::empty_others(true);
    table::all().for_each(decay);
    eager::purge_excess();
}

fn decay(arena: &Arena) {
    free::drain_transfer_caches(arena);
    let mut state = arena.state.lock();
    let allocations = arena.gauges.allocations.load(Relaxed);
    let is_busy = core::mem::replace(&mut state.allocations_at_decay, allocations) != allocations;
    let kept = usize::from(is_busy) * (BUSY_KEEPS + state.occupied() / 8);
    let (mut in_chunks, mut in_slabs) = (state.chunks.take_unused(), state.slabs.take_unused());
    if !is_busy {
        (in_chunks, in_slabs) = (state.chunks.totals().dirty, state.slabs.sparse_bytes());
    }
    state.settle();
    drop(state);
    let in_chunks = in_chunks.saturating_sub(retention::kept(kept));
    if in_chunks >= UNIT {
        purge::some(arena, in_chunks, 0);
    }
    // A sparse slab may have no unused page at all, and each class in use has one, so more of them stay.
    let in_slabs = in_slabs.saturating_sub(retention::kept(4 * kept));
    if in_slabs >= 4 * UNIT {
        purge::sparse_slabs(arena, in_slabs.min(MOST_IN_SLABS));
    }
}

/// Whether a round of decay would give anything back if the program were idle.
pub(crate) fn has_work() -> bool {
    let has_spare = |arena: &Arena| {
        let state = arena.state.lock();
        let (dirty, sparse) = (state.chunks.totals().dirty, state.slabs.sparse_bytes());
        let is_checking = Mode::CHECK.is_on();
        dirty.saturating_sub(retention::kept(0)) >= UNIT
            || sparse.saturating_sub(retention::kept(0)) >= 4 * UNIT && !is_checking
    };
    table::all().any(has_spare) || CACHES.lock().is_worth_emptying()
}
