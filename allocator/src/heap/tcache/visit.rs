//! A *visit*: a call on the slow path, during which no other thread may empty the caller's cache.

use crate::heap::base::CACHES;
use crate::thread::{self, Cache};

/// Lends `work` the calling thread's cache, for all that the fast paths do not do.
#[inline(always)]
pub(crate) fn visit<T>(work: impl FnOnce(Option<&Cache>) -> T) -> T {
    thread::with_cache(
        #[inline(always)]
        |cache| {
            if let Some(cache) = cache.filter(|cache| cache.begin_visit()) {
                take_back(cache);
            }
            let result = work(cache);
            if let Some(cache) = cache {
                // SAFETY: the visit began above, and `work` is done with the cache.
                unsafe { cache.end_visit() };
            }
            result
        },
    )
}

/// Waits for whichever thread has claimed `cache`.
#[cold]
#[inline(never)]
fn take_back(cache: &Cache) {
    CACHES.lock().take_back(cache);
}
