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

/// What guarded blocks ask of a gate, beyond its position. The default is nothing.
#[derive(Clone, Copy, Default)]
pub(super) struct Guarding {
    /// No guarded block lies below this address; 0 if there are none. A free that goes by the size alone
    /// has to compare with it.
    pub(super) lowest: usize,
    /// The thread's allocations take the slow path, where one of them will be guarded.
    pub(super) is_on_detour: bool,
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
    /// Smaller blocks may be freed by their size alone.
    pub(super) sized_limit: AtomicUsize,
    /// Failing that, so may small blocks at lower addresses.
    pub(super) sized_below: AtomicUsize,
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
                sized_limit: AtomicUsize::new(0),
                sized_below: AtomicUsize::new(0),
            }
        }
    }

    #[inline(always)]
    pub(super) fn of_no_cache() -> NonNull<Self> {
        NonNull::from_ref(&CLOSED)
    }

    /// # Safety
    /// The gate heads a cache, and `key` is from [`KeyedTag::key`].
    pub(super) unsafe fn set(&self, position: Position, key: u16, guarding: Guarding) {
        let (sized_limit, sized_below) = match (position, guarding.lowest) {
            (Position::Open, 0) => (SMALL_LIMIT + 1, 0),
            (Position::Open, lowest) => (0, lowest),
            _ => (0, 0),
        };
        self.sized_limit.store(sized_limit, Relaxed);
        self.sized_below.store(sized_below, Relaxed);
        let allocating = Some(position).filter(|_| !guarding.is_on_detour);
        let when = |wanted, value| if allocating == Some(wanted) { value } else { 0 };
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
