//! The gate: two words at the head of a thread's cache that switch its fast paths on and off.
//!
//! The fast paths have to compare the size, or the block's page-map tag, with something anyway.
//! Closing the gate sets both words so that the comparison always fails, and the thread takes the
//! slow path. So an open gate costs no instruction.

use core::ptr::NonNull;

use super::keyed_tag::KeyedTag;
use crate::slab::class::SMALL_LIMIT;
use crate::sync::atomic::Ordering::Relaxed;
use crate::sync::atomic::{AtomicBool, AtomicU32, AtomicUsize};
use crate::sync::{const_fn, modelled_static};

#[repr(C)]
pub(crate) struct Gate {
    /// Smaller sizes may take the fast path.
    pub(super) limit: AtomicUsize,
    /// See [`KeyedTag`].
    pub(super) key: AtomicU32,
    /// Set while no bin may be used even past a closed gate: the cache is claimed, or there is none.
    pub(super) is_claimed: AtomicBool,
}

modelled_static! {
    /// The gate of threads that have no cache.
    pub(super) static CLOSED: Gate = Gate::closed();
}

impl Gate {
    const_fn! {
        pub(super) fn closed() -> Self {
            Self {
                limit: AtomicUsize::new(0),
                key: AtomicU32::new(KeyedTag::CLOSED_KEY),
                is_claimed: AtomicBool::new(true),
            }
        }
    }

    #[inline(always)]
    pub(super) fn of_no_cache() -> NonNull<Self> {
        NonNull::from_ref(&CLOSED)
    }

    /// Opens the gate with `key`, or closes it.
    ///
    /// # Safety
    /// It is opened only at the head of a cache, with a key from [`KeyedTag::key`].
    pub(super) unsafe fn set(&self, key: Option<u16>) {
        let limit = if key.is_some() { SMALL_LIMIT + 1 } else { 0 };
        self.limit.store(limit, Relaxed);
        (self.key).store(key.map_or(KeyedTag::CLOSED_KEY, u32::from), Relaxed);
    }
}
