//! How many threads allocate from an arena.
//!
//! The count steers choices and guards nothing, so it needs no ordering: whatever passes from one
//! thread of an arena to the next passes under the arena's lock.

use crate::sync::atomic::AtomicU32;
use crate::sync::atomic::Ordering::Relaxed;
use crate::sync::const_fn;

/// Zero bytes count no thread.
#[repr(transparent)]
pub(crate) struct Headcount(AtomicU32);

impl Headcount {
    const_fn! {
        pub(crate) fn new() -> Self {
            Self(AtomicU32::new(0))
        }
    }

    #[inline]
    pub(crate) fn get(&self) -> u32 {
        self.0.load(Relaxed)
    }

    /// Counts a thread in if there is none. True if so.
    pub(crate) fn enter_if_vacant(&self) -> bool {
        self.get() == 0 && self.0.compare_exchange(0, 1, Relaxed, Relaxed).is_ok()
    }

    pub(crate) fn enter(&self) {
        self.0.fetch_add(1, Relaxed);
    }

    pub(crate) fn leave(&self) {
        self.0.fetch_sub(1, Relaxed);
    }

    pub(crate) fn clear(&self) {
        self.0.store(0, Relaxed);
    }
}
