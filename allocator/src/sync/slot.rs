//! A pointer that is set once, by whichever thread gets there first.
//!
//! Publishing is `Release`, and every way of learning the pointer is `Acquire`, losing the race
//! included. So whoever has the pointer sees all that was written behind it beforehand.

use core::ptr::{self, NonNull};

use super::atomic::AtomicPtr;
use super::atomic::Ordering::{Acquire, Release};
use super::const_fn;

/// Zero bytes are an empty slot.
#[repr(transparent)]
pub(crate) struct Slot<T>(AtomicPtr<T>);

impl<T> Slot<T> {
    const_fn! {
        pub(crate) fn empty() -> Self {
            Self(AtomicPtr::new(ptr::null_mut()))
        }
    }

    #[cfg(not(loom))]
    pub(crate) const fn all_empty<const N: usize>() -> [Self; N] {
        [const { Self::empty() }; N]
    }

    #[cfg(loom)]
    pub(crate) fn all_empty<const N: usize>() -> [Self; N] {
        core::array::from_fn(|_| Self::empty())
    }

    #[inline(always)]
    pub(crate) fn get(&self) -> Option<NonNull<T>> {
        NonNull::new(self.0.load(Acquire))
    }

    /// Fills the slot with `value`. False if another thread was first.
    pub(crate) fn publish(&self, value: NonNull<T>) -> bool {
        (self.0)
            .compare_exchange(ptr::null_mut(), value.as_ptr(), Release, Acquire)
            .is_ok()
    }
}
