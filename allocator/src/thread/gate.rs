//! The gate: a few words at the head of a thread's cache that switch its fast paths on and off.
//!
//! The fast paths have to compare the size, or the block's page-map tag, with something anyway.
//! Closing the gate sets the words so that each comparison fails, and the thread takes the slow path.
//! So an open gate costs no instruction.

use core::ptr::NonNull;

use super::keyed_tag::KeyedTag;
use crate::slab::class::{CLASS_LIMIT, SMALL_LIMIT};
use crate::sync::atomic::Ordering::Relaxed;
use crate::sync::atomic::{AtomicBool, AtomicU32, AtomicUsize};
use crate::sync::{const_fn, modelled_static};

/// What a gate lets through. Zero is open.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Position {
    Open,
    /// Small blocks are counted towards the next sample. Frees pass if they look their block up, since
    /// the page map gives the samples away.
    Counting,
    Closed,
}

#[repr(C)]
pub(crate) struct Gate {
    /// Smaller sizes may take the fast path.
    pub(super) limit: AtomicUsize,
    /// See [`KeyedTag`].
    pub(super) key: AtomicU32,
    /// Set while no bin may be used even past a closed gate: the cache is claimed, or there is none.
    pub(super) is_claimed: AtomicBool,
    /// Smaller sizes may take the fast path that counts them.
    pub(super) counted_limit: AtomicUsize,
    /// So many sizes above the small ones may take the fast path.
    pub(super) medium_sizes: AtomicUsize,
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
                counted_limit: AtomicUsize::new(0),
                medium_sizes: AtomicUsize::new(0),
            }
        }
    }

    #[inline(always)]
    pub(super) fn of_no_cache() -> NonNull<Self> {
        NonNull::from_ref(&CLOSED)
    }

    /// # Safety
    /// The gate heads a cache, and `key` is from [`KeyedTag::key`].
    pub(super) unsafe fn set(&self, position: Position, key: u16) {
        let when = |wanted, value| if position == wanted { value } else { 0 };
        self.limit
            .store(when(Position::Open, SMALL_LIMIT + 1), Relaxed);
        self.counted_limit
            .store(when(Position::Counting, SMALL_LIMIT + 1), Relaxed);
        self.medium_sizes
            .store(when(Position::Open, CLASS_LIMIT - SMALL_LIMIT), Relaxed);
        let key = match position {
            Position::Closed => KeyedTag::CLOSED_KEY,
            _ => key.into(),
        };
        self.key.store(key, Relaxed);
    }
}
