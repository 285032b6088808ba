//! What the cache shares with its event handler.
//!
//! The handler never waits, allocates or calls the registrar: it may run under another malloc's
//! lock, in a signal handler, or on a thread that is inside the cache. It spoils entries if it can
//! read the index at once, and otherwise leaves the range to the next writer.
//!
//! Invariant: once the handler has returned, each listed entry in its range is stale, or else
//! [`Shared::is_settled`] is false. No hit is served while it is false.

#![allow(unsafe_code)]

use std::ops::Range;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{PoisonError, RwLock, RwLockReadGuard, RwLockWriteGuard};

use crate::deferred::Deferred;
use crate::entry::DeadList;
use crate::index::Index;

pub(crate) struct Shared<K> {
    index: Apart<RwLock<Index<K>>>,
    deferred: Deferred,
    pub(crate) dead: DeadList<K>,
    pub(crate) invalidations: AtomicU64,
}

/// Keeps the lock, which every release writes, off the cache lines that every hit reads.
#[repr(align(128))]
struct Apart<T>(T);

impl<K> Shared<K> {
    pub(crate) fn new() -> Self {
        Self {
            index: Apart(RwLock::new(Index::new())),
            deferred: Deferred::new(),
            dead: DeadList::new(),
            invalidations: AtomicU64::new(0),
        }
    }

    /// Whether every release has been applied, and every dead entry deregistered.
    #[inline]
    pub(crate) fn is_settled(&self) -> bool {
        self.deferred.is_empty() && self.dead.is_empty()
    }

    /// Rules out further hits on whatever overlaps `range`.
    pub(crate) fn invalidate(&self, range: Range<usize>) {
        if range.is_empty() {
            return;
        }
        match self.index.0.try_read() {
            Ok(index) => self.spoil(&index, range),
            Err(_) => self.deferred.push(&range),
        }
    }

    fn spoil(&self, index: &Index<K>, range: Range<usize>) {
        for entry in index.overlapping(range) {
            if let Some(is_dead) = entry.spoil() {
                self.invalidations.fetch_add(1, Relaxed);
                if is_dead {
                    // SAFETY: the entry is in this cache's index, and this `spoil` left it dead.
                    unsafe { self.dead.push(entry) };
                }
            }
        }
    }

    pub(crate) fn read(&self) -> RwLockReadGuard<'_, Index<K>> {
        self.index.0.read().unwrap_or_else(PoisonError::into_inner)
    }

    /// Locks the index, and applies the releases that were deferred.
    pub(crate) fn write(&self) -> RwLockWriteGuard<'_, Index<K>> {
        let index = self.index.0.write().unwrap_or_else(PoisonError::into_inner);
        self.deferred.drain(|range| self.spoil(&index, range));
        index
    }
}
