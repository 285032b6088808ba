//! A hold on a registration.

#![allow(unsafe_code)]

use std::fmt;
use std::ops::Range;

use crate::Registrar;
use crate::entry::Entry;
use crate::store::Store;

/// Keeps a registration from being deregistered. Hold it until the device has finished.
///
/// It does not keep the memory mapped.
#[must_use = "the registration may end as soon as this drops"]
pub struct Registration<'a, R: Registrar> {
    store: &'a Store<R>,
    /// Held by this, and filled before this leaves the crate.
    pub(crate) entry: &'a Entry<R::Key>,
}

impl<'a, R: Registrar> Registration<'a, R> {
    /// # Safety
    /// The caller gives up one hold on `entry`, which is one of `store`'s, and fills it before it
    /// asks for the key or passes the result on.
    #[inline]
    pub(crate) unsafe fn new(store: &'a Store<R>, entry: &'a Entry<R::Key>) -> Self {
        Self { store, entry }
    }

    /// What the registrar returned.
    #[inline]
    pub fn key(&self) -> &R::Key {
        // SAFETY: this holds the entry, which is filled.
        unsafe { self.entry.key() }
    }

    /// The pages that are registered, which include those that were asked for.
    #[inline]
    pub fn pages(&self) -> Range<usize> {
        self.entry.pages()
    }

    /// Whether the cache will hand this registration out again.
    pub fn is_cached(&self) -> bool {
        self.store.collect();
        !self.entry.is_stale() && self.store.is_at_home()
    }
}

impl<R: Registrar> Clone for Registration<'_, R> {
    #[inline]
    fn clone(&self) -> Self {
        self.entry.hold_again();
        Self { ..*self }
    }
}

impl<R: Registrar> Drop for Registration<'_, R> {
    #[inline]
    fn drop(&mut self) {
        if self.entry.release() {
            // SAFETY: the entry is the store's, and this was its last holder.
            unsafe { self.store.dispose(self.entry) };
        }
    }
}

impl<R: Registrar<Key: fmt::Debug>> fmt::Debug for Registration<'_, R> {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.debug_struct("Registration")
            .field("key", self.key())
            .field("pages", &format_args!("{:#x?}", self.pages()))
            .finish()
    }
}
