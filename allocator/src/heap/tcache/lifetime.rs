//! Making a thread's cache, and taking it apart.

use core::ptr::NonNull;
use core::sync::atomic::Ordering::Relaxed;

use super::{binding, gc};
use crate::heap::base::CACHES;
use crate::heap::central::{allocate, free, table};
use crate::os::process::thread_identity;
use crate::thread::{self, Cache};

/// Gives the calling thread, which has none, a cache and an arena.
pub(crate) fn create() -> Option<()> {
    let inherited = CACHES.lock().find(thread_identity());
    // SAFETY: the cache is new, or that of a dead thread, and only `destroy` frees it.
    unsafe { thread::set_cache(Some(inherited.or_else(new_cache)?)) };
    Some(())
}

fn new_cache() -> Option<NonNull<Cache>> {
    let arena = table::join();
    let Some(block) = allocate::internal(arena, size_of::<Cache>(), align_of::<Cache>()) else {
        arena.leave();
        return None;
    };
    let (place, mut caches) = (block.cast(), CACHES.lock());
    // SAFETY: the place was just allocated, and `destroy` takes it off the list before freeing it.
    unsafe {
        Cache::create(place);
        (place.as_ref().run.penalty).set(arena.gauges.run_penalty.load(Relaxed));
        caches.insert(place.as_ref(), thread_identity());
        caches.set_arena(place.as_ref(), arena.index);
    }
    Some(place)
}

/// Gives up the calling thread's cache. Its arena, slabs and all, goes to the next thread.
///
/// # Safety
/// No call of the heap is in progress on this thread.
pub(crate) unsafe fn destroy() {
    let Some(place) = thread::with_cache(|cache| cache.map(NonNull::from)) else {
        return;
    };
    // SAFETY: no call is using the cache, and it is freed once neither thread nor list has it.
    unsafe {
        thread::set_cache(None);
        let mut caches = CACHES.lock();
        caches.take_back(place.as_ref());
        caches.remove(place.as_ref());
        drop(caches);
        gc::empty(place.as_ref());
        let arena = binding::arena_of(place.as_ref());
        (arena.gauges.run_penalty).store(place.as_ref().run.penalty.get(), Relaxed);
        arena.leave();
        free::internal(place.cast());
    }
}
