//! The entries and their registrar: the part of a cache that a registration needs in order to end.

#![allow(unsafe_code)]

use std::sync::Arc;

use tapmalloc::backstop;

use crate::entry::Entry;
use crate::fork::Process;
use crate::shared::Shared;
use crate::{Invalidation, Registrar};

pub(crate) struct Store<R: Registrar> {
    pub(crate) registrar: R,
    pub(crate) shared: Arc<Shared<R::Key>>,
    has_backstop: bool,
    /// The process that made the cache.
    home: Process,
}

impl<R: Registrar> Store<R> {
    pub(crate) fn new(registrar: R, invalidation: Invalidation) -> Self {
        Self {
            registrar,
            shared: Arc::new(Shared::new()),
            has_backstop: invalidation == Invalidation::Backstop,
            home: Process::current(),
        }
    }

    /// False in the child of a fork, which must leave the locks and the registrations alone.
    #[inline]
    pub(crate) fn is_at_home(&self) -> bool {
        self.home.is_current()
    }

    /// Has the backstop deliver the releases that it has seen, if the cache uses it.
    #[inline]
    pub(crate) fn hear_backstop(&self) {
        if self.has_backstop && self.is_at_home() {
            backstop::barrier();
        }
    }

    /// Hears of every release so far, and deregisters the idle entries that they touch.
    pub(crate) fn collect(&self) {
        self.hear_backstop();
        self.deregister_dead();
    }

    /// Applies the deferred releases, and deregisters the entries that are stale and idle.
    pub(crate) fn deregister_dead(&self) {
        if self.shared.is_settled() || !self.is_at_home() {
            return;
        }
        drop(self.shared.write());
        // The registrar may fork, and return in the child too.
        for entry in (self.shared.dead.take_all()).take_while(|_| self.is_at_home()) {
            // SAFETY: this thread took it off the dead list, so nobody else has it.
            let (pages, key) = (entry.pages(), unsafe { entry.take() });
            self.shared.write().vacate(entry);
            if let Some(key) = key {
                self.registrar.deregister(key, pages);
            }
        }
    }

    /// For the last holder of a stale entry.
    ///
    /// # Safety
    /// `entry` is one of this cache's, and the caller's `release` of it returned true.
    #[cold]
    pub(crate) unsafe fn dispose(&self, entry: &Entry<R::Key>) {
        // SAFETY: the entry is this cache's, and that `release` left it stale with no holder.
        unsafe { self.shared.dead.push(entry) };
        self.deregister_dead();
    }
}
