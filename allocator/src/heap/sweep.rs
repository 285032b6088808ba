//! Getting blocks out of bins and depots, where they keep slabs and chunks from merging.

use core::mem::MaybeUninit;
use core::slice;

use super::flush::{self, Route};
use super::refill;
use super::shard::Shard;
use crate::slab::SizeClass;
use crate::thread::{Bin, Cache, Pace};

/// Empties every bin, and frees their storage.
pub(super) fn empty_cache(cache: &Cache) {
    for (class, bin) in cache.bins().filter(|(_, bin)| bin.capacity() > 0) {
        retire(cache, class, bin);
    }
    cache.stretch.set(0);
}

fn retire(cache: &Cache, class: SizeClass, bin: &Bin) {
    flush::drain(cache, class, bin, 0, Route::Direct);
    refill::resize(cache, bin, 0);
    bin.pace.reset();
}

/// Empties the bins that were not used since the last call, and the older half of the others.
pub(super) fn age_cache(cache: &Cache) {
    let mut stretch = 0;
    for (class, bin) in cache.bins().filter(|(_, bin)| bin.capacity() > 0) {
        if bin.pace.take_active() {
            flush::drain(cache, class, bin, bin.length().div_ceil(2), Route::Direct);
        } else {
            retire(cache, class, bin);
        }
        stretch += bin.capacity().saturating_sub(Pace::usual_capacity(class)) * class.size();
    }
    cache.stretch.set(stretch);
}

/// Empties the bins that a run of frees has left full: their blocks may each pin a slab. If the
/// cache holds more than `tolerated` bytes, also cuts the others down to about one refill.
pub(super) fn shed_surplus(cache: &Cache, tolerated: usize) {
    let is_large = cache.bytes() > tolerated;
    for (class, bin) in cache.bins().filter(|(_, bin)| bin.length() > 0) {
        if bin.pace.is_overflowing() {
            flush::drain(cache, class, bin, 0, Route::Direct);
        } else if is_large {
            flush::drain(cache, class, bin, bin.pace.last_batch(), Route::Direct);
        }
    }
}

/// Empties the depots of an arena, and frees their storage.
pub(super) fn empty_depots(shard: &Shard) {
    let mut slots = [MaybeUninit::uninit(); 64];
    let mut stock = shard.stock.lock();
    for class in SizeClass::all() {
        // Others may deposit meanwhile; that is for the next time.
        for _ in 0..stock.depots[class.index()].length().div_ceil(slots.len()) {
            let count = stock.withdraw(class, &mut slots);
            drop(stock);
            // SAFETY: that many slots were filled, with free blocks of the class.
            unsafe {
                let blocks = slice::from_raw_parts_mut(slots.as_mut_ptr().cast(), count);
                flush::send_home(class, blocks, None);
            }
            stock = shard.stock.lock();
        }
        if let Some(storage) = stock.depots[class.index()].vacate() {
            // SAFETY: a depot's storage is an internal block of its own arena.
            unsafe { stock.free_internal(storage) };
        }
    }
}
