//! When dirty pages are purged.
//!
//! - *Decay.* Twice a second, an arena purges the dirty pages that it did not need in the last half
//!   second, less a share of what it has in use. So a steady program makes no system calls.
//! - *Eager purge.* An arena with more dirty pages than it has in use, and more than a floor, purges
//!   at once, since the program may go to sleep. If they are soon needed again, the floor rises.
//! - When a direct map takes fresh pages, as many dirty ones are purged.
//!
//! There is no background thread: the work is done on the slow path of `free`.

use core::sync::atomic::{AtomicU64, Ordering::Relaxed};

use super::purge;
use crate::config::Key;
use crate::heap::central::prefault::UNIT;
use crate::heap::central::retention::{self, ALWAYS_KEPT, OVER_LIMIT};
use crate::heap::central::{Arena, free, table};
use crate::heap::direct;
use crate::heap::tcache::gc;
use crate::heap::vm::pages::{Caller, may_release};
use crate::os::process::coarse_milliseconds;
use crate::thread::{self, Cache};

/// The milliseconds between two rounds of decay, and between two GCs of a cache.
const PERIOD: u64 = 500;
/// The clock is read on one in this many visits to the slow path.
const CLOCK_EVERY: u8 = 4;

/// When the next round of decay is due. 0 until the clock is first read.
static NEXT_DECAY: AtomicU64 = AtomicU64::new(0);

/// Does the purging and cache GC that is due. To be called on each slow path of `free`.
#[inline]
pub(crate) fn after_free(cache: Option<&Cache>) {
    if OVER_LIMIT.load(Relaxed) {
        purge_eagerly();
    }
    if let Some(cache) = cache {
        let left = cache.until_clock.get().checked_sub(1);
        cache.until_clock.set(left.unwrap_or(CLOCK_EVERY - 1));
        if left.is_none() {
            read_clock(cache);
        }
    }
}

/// Does what is due, in a program whose threads may be too short to get to it.
pub(crate) fn after_thread_exit() {
    if may_release(Caller::Freeing) {
        direct::unmap_deferred();
        after_free(None);
        decay_if_due(coarse_milliseconds());
    }
}

/// Brings each arena that is over its limit down to three quarters of it.
#[cold]
fn purge_eagerly() {
    if !may_release(Caller::Freeing) || !OVER_LIMIT.swap(false, Relaxed) {
        return;
    }
    for arena in table::all() {
        let mut state = arena.state.lock();
        let dirty = state.chunks.totals().dirty;
        let limit = state.retention.limit(&state.chunks);
        if dirty > limit {
            let excess = dirty - (limit - limit / 4);
            state.retention.note_eager_purge(excess);
            drop(state);
            purge::some(arena, excess);
        }
    }
}

#[inline(never)]
fn read_clock(cache: &Cache) {
    let now = coarse_milliseconds();
    if now >= cache.next_gc.get() && cache.next_gc.replace(now + PERIOD) != 0 {
        gc::collect(cache);
    }
    decay_if_due(now);
}

#[inline]
fn decay_if_due(now: u64) {
    let due = NEXT_DECAY.load(Relaxed);
    if now >= due
        && may_release(Caller::Freeing)
        && (NEXT_DECAY.compare_exchange(due, now + PERIOD, Relaxed, Relaxed)).is_ok()
        && due != 0
    {
        table::all().for_each(decay);
    }
}

#[cold]
fn decay(arena: &Arena) {
    free::drain_transfer_caches(arena);
    let mut state = arena.state.lock();
    let excess =
        (state.chunks.take_unused()).saturating_sub(retention::kept_by_decay(&state.chunks));
    state.retention.note_decay(excess);
    drop(state);
    if excess >= UNIT {
        purge::some(arena, excess);
    }
}

/// Purges up to `bytes` of dirty pages, because as many fresh ones are being taken elsewhere.
pub(crate) fn make_way(mut bytes: usize) {
    let kept = Key::TrimThreshold.get().unwrap_or(ALWAYS_KEPT);
    for arena in table::all().filter(|arena| arena.gauges.dirty.load(Relaxed) > 2 * ALWAYS_KEPT) {
        let dirty = arena.state.lock().chunks.totals().dirty;
        let excess = dirty.saturating_sub(kept).min(bytes);
        if excess >= ALWAYS_KEPT && may_release(Caller::Allocating) {
            bytes = bytes.saturating_sub(purge::some(arena, excess));
        }
    }
}

/// Gives back all that can be, but for `pad` bytes at the top of each arena. Returns how many
/// bytes that was. Other threads keep what is in their caches.
pub(crate) fn trim(caller: Caller, pad: usize) -> usize {
    thread::with_cache(|cache| cache.into_iter().for_each(gc::empty));
    table::all().for_each(free::drain_transfer_caches);
    if !may_release(caller) {
        return 0;
    }
    direct::unmap_deferred();
    (table::all().map(|arena| purge::all(arena, pad))).sum()
}
