//! A lock that spins briefly and then sleeps.
//!
//! The word is `FREE`, `HELD`, or `CONTENDED` (held, and someone may be asleep). A thread sleeps
//! only after it has made the word `CONTENDED`, and takes the lock in that state when it wakes, so
//! every sleeper is followed by a wake-up. Taking the lock is `Acquire` and leaving it `Release`,
//! which orders each holder's accesses after those of the last.
//!
//! Locking is skipped in the cases of [`elision`], so no thread may be started under a guard.

use core::marker::PhantomData;
use core::ops::{Deref, DerefMut};

use crate::sync::atomic::AtomicU32;
use crate::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use crate::sync::{SPINS, UnsafeCell, const_fn, elision, futex, spin_loop};

const FREE: u32 = 0;
const HELD: u32 = 1;
const CONTENDED: u32 = 2;
/// Only with assertions on: there is a guard, for which locking was skipped.
const SKIPPED: u32 = 3;

/// Guards a `T`. Zero bytes are an unlocked lock. It is not re-entrant: a thread that asks
/// twice hangs, or where locking is skipped, fails an assertion.
#[repr(C)]
pub(crate) struct Lock<T> {
    word: AtomicU32,
    value: UnsafeCell<T>,
}

// SAFETY: one thread at a time reaches the value.
unsafe impl<T: Send> Sync for Lock<T> {}

impl<T> Lock<T> {
    /// Where the value is, for the directory.
    pub(crate) const VALUE_OFFSET: usize = core::mem::offset_of!(Self, value);

    const_fn! {
        pub(crate) fn new(value: T) -> Self {
            Self {
                word: AtomicU32::new(FREE),
                value: UnsafeCell::new(value),
            }
        }
    }

    #[inline]
    pub(crate) fn lock(&self) -> Guard<'_, T> {
        self.try_lock()
            .unwrap_or_else(|| self.guard(self.wait_and_take()))
    }

    #[inline]
    pub(crate) fn try_lock(&self) -> Option<Guard<'_, T>> {
        if elision::is_single_threaded() {
            debug_assert!(self.word.swap(SKIPPED, Relaxed) != SKIPPED);
            return Some(self.guard(false));
        }
        self.try_take().then(|| self.guard(true))
    }

    /// Takes the lock and keeps it, across a `fork`.
    pub(crate) fn hold(&self) {
        if !self.try_take() {
            self.wait_and_take();
        }
    }

    /// Leaves the lock.
    ///
    /// # Safety
    /// The calling thread took it with [`hold`](Self::hold), perhaps before a `fork`.
    #[inline]
    pub(crate) unsafe fn release(&self) {
        if self.word.swap(FREE, Release) == CONTENDED {
            futex::wake(&self.word, 1);
        }
    }

    #[inline]
    fn guard(&self, taken: bool) -> Guard<'_, T> {
        #[cfg(count_locks)]
        crate::sync::counts::taken(taken);
        Guard {
            lock: self,
            taken,
            lends: PhantomData,
        }
    }

    #[inline]
    fn try_take(&self) -> bool {
        self.word
            .compare_exchange(FREE, HELD, Acquire, Relaxed)
            .is_ok()
    }

    /// False if the calling thread holds the lock already, for a `fork`.
    #[cold]
    fn wait_and_take(&self) -> bool {
        if elision::holds_all_locks() {
            return false;
        }
        #[cfg(count_locks)]
        crate::sync::counts::waited();
        for _ in 0..SPINS {
            spin_loop();
            if self.word.load(Relaxed) == FREE && self.try_take() {
                return true;
            }
        }
        while self.word.swap(CONTENDED, Acquire) != FREE {
            #[cfg(count_locks)]
            crate::sync::counts::slept();
            futex::wait(&self.word, CONTENDED);
        }
        true
    }
}

/// Access to the value of a [`Lock`], until this drops.
pub(crate) struct Guard<'a, T> {
    lock: &'a Lock<T>,
    /// False if locking was skipped.
    taken: bool,
    lends: PhantomData<&'a mut T>,
}

impl<T> Deref for Guard<'_, T> {
    type Target = T;

    #[inline]
    fn deref(&self) -> &T {
        // SAFETY: the guard has the only access to the value.
        self.lock.value.with(|value| unsafe { &*value })
    }
}

impl<T> DerefMut for Guard<'_, T> {
    #[inline]
    fn deref_mut(&mut self) -> &mut T {
        // SAFETY: the guard has the only access to the value.
        self.lock.value.with_mut(|value| unsafe { &mut *value })
    }
}

impl<T> Drop for Guard<'_, T> {
    #[inline]
    fn drop(&mut self) {
        if self.taken {
            // SAFETY: this guard took the lock.
            unsafe { self.lock.release() }
        } else if cfg!(debug_assertions) {
            let _ = (self.lock.word).compare_exchange(SKIPPED, FREE, Relaxed, Relaxed);
        }
    }
}
