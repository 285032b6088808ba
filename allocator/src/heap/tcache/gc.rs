//! Cache GC: getting unused blocks out of a cache, where they keep slabs and chunks from merging.

use super::binding::arena_of;
use super::visit::visit;
use super::{flush, storage};
use crate::heap::base::CACHES;
use crate::heap::central::free;
use crate::thread::{Cache, CacheBin, Sizing};

/// Empties every bin, and frees their storage.
#[inline(never)]
pub(crate) fn empty(cache: &Cache) {
    for (_, bin) in cache.bins().filter(|(_, bin)| bin.capacity() > 0) {
        retire(cache, bin);
    }
    cache.extra_capacity.set(0);
}

fn retire(cache: &Cache, bin: &CacheBin) {
    flush::all_but(0, cache, bin, None);
    storage::resize(cache, bin, 0);
    bin.sizing.reset();
}

/// Empties the bins that were not used since the last call, and the older half of the others.
pub(crate) fn collect(cache: &Cache) {
    let mut extra = 0;
    for (class, bin) in cache.bins().filter(|(_, bin)| bin.capacity() > 0) {
        match bin.sizing.take_used() {
            true => flush::all_but(bin.length().div_ceil(2), cache, bin, None),
            false => retire(cache, bin),
        }
        extra += bin.capacity().saturating_sub(Sizing::usual_capacity(class)) * class.size();
    }
    cache.extra_capacity.set(extra);
}

/// Empties the bins that a run of frees has left full: their blocks may each pin a slab. If the
/// cache holds more than `tolerated` bytes, also cuts the others down to about one refill.
pub(crate) fn flush_surplus(cache: &Cache, tolerated: usize) {
    let is_large = cache.bytes() > tolerated;
    for (_, bin) in cache.bins().filter(|(_, bin)| bin.length() > 0) {
        if bin.sizing.is_flushing() {
            flush::all_but(0, cache, bin, None);
        } else if is_large {
            flush::all_but(bin.sizing.last_batch(), cache, bin, None);
        }
    }
}

/// Empties the caches of other threads, even while they sleep. If `only_idle`, it spares those that
/// have been on their slow path since the last call.
pub(crate) fn empty_others(only_idle: bool) {
    // SAFETY: the caller is in a visit, and the blocks are free ones of their class that have left
    // their cache. Freeing them sends no event, so nothing else runs under the lock.
    visit(|_| unsafe {
        (CACHES.lock()).empty_others(only_idle, |class, blocks| free::blocks(class, blocks, None));
    });
}

/// Empties the cache if its thread is near the end of a long run of frees. See `FreeRun`.
#[inline(always)]
pub(crate) fn empty_if_run_ends(cache: &Cache) {
    if cache
        .run
        .is_ending(|| arena_of(cache).gauges.in_use(), || cache.bytes())
    {
        empty(cache);
    }
}
