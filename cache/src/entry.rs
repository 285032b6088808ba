//! One registration, and the word that says who may use it.
//!
//! ```text
//! vacant ──open──> being made ──fill──> READY ──spoil──> STALE ──last release──> dead ──take──> vacant
//!                      └────────────spoil──────────────────┘
//! ```
//!
//! Invariant: an entry gains a holder only while it is `READY` and not `STALE`, or from another
//! holder. So exactly one step leaves it stale with no holder, and whoever makes that step puts it
//! on the dead list.
//! Entries are reused but not freed while their cache lives, so an old pointer to one is safe
//! to follow, and its range is checked again once it is held.

#![allow(unsafe_code)]

use std::cell::UnsafeCell;
use std::ops::Range;
use std::ptr;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicPtr, AtomicU64, AtomicUsize};

const READY: u64 = 1;
const STALE: u64 = 2;
/// It has had a hit since eviction last came by.
const USED: u64 = 4;
const HOLDER: u64 = 8;

/// A cache line to itself, so that threads with buffers of their own do not contend.
#[repr(align(64))]
pub(crate) struct Entry<K> {
    state: AtomicU64,
    start: AtomicUsize,
    end: AtomicUsize,
    /// The next in the dead list.
    next: AtomicPtr<Self>,
    /// Its place in the index.
    pub(crate) number: usize,
    key: UnsafeCell<Option<K>>,
}

// SAFETY: the key is written only by the entry's maker, before `READY`, and by whoever takes it
// off the dead list.
unsafe impl<K: Send + Sync> Sync for Entry<K> {}

impl<K> Entry<K> {
    pub(crate) fn vacant(number: usize) -> Self {
        Self {
            state: AtomicU64::new(STALE),
            start: AtomicUsize::new(0),
            end: AtomicUsize::new(0),
            next: AtomicPtr::default(),
            number,
            key: UnsafeCell::new(None),
        }
    }

    #[inline]
    pub(crate) fn pages(&self) -> Range<usize> {
        self.start.load(Relaxed)..self.end.load(Relaxed)
    }

    #[inline]
    pub(crate) fn covers(&self, range: &Range<usize>) -> bool {
        let pages = self.pages();
        pages.start <= range.start && range.end <= pages.end
    }

    /// Makes the caller the one holder of a vacant entry.
    pub(crate) fn open(&self, pages: &Range<usize>) {
        debug_assert!(self.is_dead());
        self.start.store(pages.start, Relaxed);
        self.end.store(pages.end, Relaxed);
        self.state.store(HOLDER, Release);
    }

    /// # Safety
    /// The caller opened the entry, and has not filled or released it since.
    pub(crate) unsafe fn fill(&self, key: K) {
        debug_assert_eq!(self.state.load(Relaxed) & !(STALE | USED), HOLDER);
        // SAFETY: nobody else can hold an entry that is not `READY`.
        unsafe { *self.key.get() = Some(key) };
        self.state.fetch_or(READY, AcqRel);
    }

    /// # Safety
    /// The caller holds the entry, which is filled, for as long as it uses the result.
    #[inline]
    pub(crate) unsafe fn key(&self) -> &K {
        debug_assert!(self.state.load(Relaxed) >= HOLDER);
        // SAFETY: the key stays while there is a holder.
        unsafe { (*self.key.get()).as_ref().unwrap_unchecked() }
    }

    /// # Safety
    /// The caller took the entry off the dead list, or owns the whole cache.
    pub(crate) unsafe fn take(&self) -> Option<K> {
        // SAFETY: it has no holder, and can gain none.
        unsafe { (*self.key.get()).take() }
    }

    /// Becomes a holder, if the entry is fit for a hit.
    #[inline]
    pub(crate) fn try_hold(&self) -> bool {
        let hold = |state| (state & (READY | STALE) == READY).then_some((state + HOLDER) | USED);
        self.state.fetch_update(Acquire, Acquire, hold).is_ok()
    }

    /// Adds a holder beside the caller.
    #[inline]
    pub(crate) fn hold_again(&self) {
        self.state.fetch_add(HOLDER, Relaxed);
    }

    /// Stops being a holder. True if that leaves it dead.
    #[inline]
    #[must_use]
    pub(crate) fn release(&self) -> bool {
        self.state.fetch_sub(HOLDER, AcqRel) & !(READY | USED) == HOLDER | STALE
    }

    /// Rules out further hits. `None` if they were already, and true if that leaves it dead.
    #[must_use]
    pub(crate) fn spoil(&self) -> Option<bool> {
        let state = self.state.fetch_or(STALE, AcqRel);
        (state & STALE == 0).then_some(state < HOLDER)
    }

    /// Whether it is stale and has no holder, as a vacant one is too.
    fn is_dead(&self) -> bool {
        self.state.load(Relaxed) & !(READY | USED) == STALE
    }

    pub(crate) fn is_stale(&self) -> bool {
        self.state.load(Acquire) & STALE != 0
    }

    /// Spoils it if it is idle and has had no hit since the last try. Then it is dead.
    #[must_use]
    pub(crate) fn try_evict(&self, spare_used: bool) -> bool {
        let used = self.state.fetch_and(!USED, Relaxed) & USED != 0;
        let evict = |state| (state & !USED == READY).then_some(READY | STALE);
        !(used && spare_used) && self.state.fetch_update(AcqRel, Relaxed, evict).is_ok()
    }
}

/// Dead entries, which wait for a thread that may call the registrar. It takes no lock.
pub(crate) struct DeadList<K>(AtomicPtr<Entry<K>>);

impl<K> DeadList<K> {
    pub(crate) fn new() -> Self {
        Self(AtomicPtr::default())
    }

    #[inline]
    pub(crate) fn is_empty(&self) -> bool {
        self.0.load(Relaxed).is_null()
    }

    /// # Safety
    /// `entry` belongs to the same cache, and the caller made the one step that left it dead.
    pub(crate) unsafe fn push(&self, entry: &Entry<K>) {
        debug_assert!(entry.is_dead());
        let _ = self.0.fetch_update(Release, Relaxed, |first| {
            entry.next.store(first, Relaxed);
            Some(ptr::from_ref(entry).cast_mut())
        });
    }

    pub(crate) fn take_all(&self) -> impl Iterator<Item = &Entry<K>> {
        let mut next = self.0.swap(ptr::null_mut(), Acquire);
        std::iter::from_fn(move || {
            // SAFETY: entries live as long as their cache. The link is read before the entry can
            // be reused.
            let entry = unsafe { next.as_ref() }?;
            next = entry.next.load(Relaxed);
            Some(entry)
        })
    }
}
