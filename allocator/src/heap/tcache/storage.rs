//! The arrays of pointers that cache bins keep their blocks in, which come from the arenas.

use core::sync::atomic::Ordering::Relaxed;

use super::binding::arena_of;
use crate::heap::central::{allocate, free};
use crate::slab::SizeClass;
use crate::thread::{Cache, CacheBin, Sizing};

/// The threads of an arena share this much extra capacity, plus an eighth of what it has in use.
const EXTRA_CAPACITY: usize = 2 << 20;

/// Doubles the bin of a class with slabs past its usual capacity, if the thread can afford it.
#[cold]
pub(super) fn double(cache: &Cache, class: SizeClass) {
    let (bin, arena) = (cache.bin(class), arena_of(cache));
    let share = arena.gauges.occupied.load(Relaxed) / 8;
    let budget = (EXTRA_CAPACITY + share) / arena.threads().max(1) as usize;
    let extra = cache.extra_capacity.get() + bin.capacity() * class.size();
    if bin.capacity() * 2 <= Sizing::greatest_capacity(class) && extra <= budget {
        cache.extra_capacity.set(extra);
        resize(cache, bin, bin.capacity() * 2);
    }
}

/// Gives `bin` storage for `capacity` blocks, if there is memory for that and its blocks fit.
/// Event handlers may use the bin meanwhile.
#[cold]
pub(super) fn resize(cache: &Cache, bin: &CacheBin, capacity: usize) {
    let capacity = capacity.min(Sizing::MOST);
    let allocate = || allocate::internal(arena_of(cache), CacheBin::storage_for(capacity), 1);
    let storage = (capacity > 0).then(allocate);
    if storage != Some(None) {
        // SAFETY: the storage is new and large enough, and what comes back is internal and unused.
        unsafe {
            (bin.set_storage(&cache.grants, storage.flatten(), capacity))
                .map(|old| free::internal(old))
        };
    }
}
