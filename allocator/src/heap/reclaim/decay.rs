//! Decay: twice a second, each arena purges what it did not need in the last half second.
//!
//! A busy arena keeps a share of what it has in use, so a steady program makes no system calls. An idle
//! one keeps nothing, and idle threads lose their caches. The work is done on the slow path of `free`,
//! or by the background thread if there is one. A round only notes what each arena *owes*. That is
//! purged in instalments, which are small while frees come often, so that no call takes long.

use core::mem;
use core::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize, Ordering::Relaxed};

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
/// An instalment is what is owed times the share of this many milliseconds that has passed since the
/// thread last read the clock; but at least so many bytes of chunks, or else of slabs.
const PAID_WITHIN: u64 = 125;
const LEAST_IN_CHUNKS: usize = 1 << 20;
const LEAST_IN_SLABS: usize = 256 << 10;
/// One round looks into no more slabs than this in an arena.
const MOST_IN_SLABS: usize = 64 << 20;

/// Set while some arena may owe a purge.
static IS_OWED: AtomicBool = AtomicBool::new(false);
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
    let gap = cache.clock.note(now, is_holding);
    if gap >= 2 * PERIOD {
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
    advance(now, gap);
}

/// Runs a round of decay to its end, unless the last was less than a period before `now`.
pub(crate) fn run_if_due(now: u64) {
    advance(now, PAID_WITHIN);
}

/// Begins a round if one is due, and purges the instalment for `gap` milliseconds.
#[inline]
fn advance(now: u64, gap: u64) {
    let due = NEXT_ROUND.load(Relaxed);
    if now >= due
        && may_release(Caller::Freeing)
        && (NEXT_ROUND.compare_exchange(due, now + PERIOD, Relaxed, Relaxed)).is_ok()
        && due != 0
    {
        run(now + PERIOD - due);
    }
    if IS_OWED.load(Relaxed) {
        pay(gap.min(PAID_WITHIN) as usize);
    }
}

#[cold]
fn pay(gap: usize) {
    if !may_release(Caller::Freeing) || !IS_OWED.swap(false, Relaxed) {
        return;
    }
    let mut may_round_up = true;
    let mut instalment = |owed: &AtomicUsize, least: usize| {
        let all = owed.swap(0, Relaxed);
        let share = all * gap / PAID_WITHIN as usize;
        let bytes = match share {
            _ if share >= least || share == all => share,
            _ if mem::take(&mut may_round_up) => least.min(all),
            _ => 0,
        };
        if bytes < all {
            owed.store(all - bytes, Relaxed);
            IS_OWED.store(true, Relaxed);
        }
        Some(bytes).filter(|&bytes| bytes > 0)
    };
    for arena in table::all() {
        let [in_chunks, in_slabs] = &arena.gauges.owed;
        instalment(in_chunks, LEAST_IN_CHUNKS).map(|bytes| purge::some(arena, bytes, 0));
        // Only a clean gap between two slabs is joined with them, so they wait for the chunks.
        if in_chunks.load(Relaxed) == 0 {
            instalment(in_slabs, LEAST_IN_SLABS).map(|bytes| purge::sparse_slabs(arena, bytes));
        }
    }
}

#[cold]
fn run(elapsed: u64) {
    retention::begin_decay(elapsed);
    direct::unmap_deferred();
    gc::empty_others(true);
    table::all().for_each(decay);
}

fn decay(arena: &Arena) {
    free::drain_transfer_caches(arena);
    let mut state = arena.state.lock();
    let allocations = arena.gauges.allocations.load(Relaxed);
    let is_busy = mem::replace(&mut state.allocations_at_decay, allocations) != allocations;
    let kept = usize::from(is_busy) * (BUSY_KEEPS + state.occupied() / 8);
    let (mut in_chunks, mut in_slabs) = (state.chunks.take_unused(), state.slabs.take_unused());
    if !is_busy {
        (in_chunks, in_slabs) = (state.chunks.totals().dirty, state.slabs.sparse_bytes());
    }
    state.settle();
    arena.gauges.ahead.store(0, Relaxed);
    drop(state);
    let in_chunks = in_chunks.saturating_sub(retention::kept(kept));
    // A sparse slab may have no unused page at all, and each class in use has one, so more of them stay.
    let in_slabs = in_slabs.saturating_sub(retention::kept(4 * kept));
    let debts = [(in_chunks, UNIT), (in_slabs.min(MOST_IN_SLABS), 4 * UNIT)];
    for (owed, (bytes, least)) in arena.gauges.owed.iter().zip(debts) {
        owed.store(usize::from(bytes >= least) * bytes, Relaxed);
    }
    IS_OWED.store(true, Relaxed);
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
