//! What concurrent code is built from.
//!
//! Files that loom models take their atomics, cells and waiting from this module alone, so that
//! `loom-tests` can compile the same files against a module of its own with loom's types.

#![allow(unsafe_code)]

#[cfg(count_locks)]
mod counts;
pub(crate) mod elision;
mod lock;
mod slot;
mod turn;

pub(crate) use core::hint::spin_loop;
pub(crate) use core::sync::atomic;

pub(crate) use self::lock::{Guard, Lock};
pub(crate) use self::slot::Slot;
pub(crate) use self::turn::Turn;
pub(crate) use crate::os::fence::heavy_fence;
pub(crate) use crate::os::futex;

/// A full fence as far as a thread that calls [`heavy_fence`] can tell, and no instruction.
#[inline(always)]
pub(crate) fn light_fence() {
    atomic::compiler_fence(atomic::Ordering::SeqCst);
}

/// How often a thread looks at a busy lock before it sleeps: a few microseconds' worth.
pub(crate) const SPINS: u32 = 200;

/// `core`'s `UnsafeCell` with the interface of loom's.
pub(crate) struct UnsafeCell<T>(core::cell::UnsafeCell<T>);

impl<T> UnsafeCell<T> {
    pub(crate) const fn new(value: T) -> Self {
        Self(core::cell::UnsafeCell::new(value))
    }

    #[inline(always)]
    pub(crate) fn with<R>(&self, read: impl FnOnce(*const T) -> R) -> R {
        read(self.0.get())
    }

    #[inline(always)]
    pub(crate) fn with_mut<R>(&self, write: impl FnOnce(*mut T) -> R) -> R {
        write(self.0.get())
    }
}

/// Makes a function `const`, except under loom, whose types have no constant constructors.
macro_rules! const_fn {
    ($(#[$attribute:meta])* $visibility:vis fn $($rest:tt)*) => {
        $(#[$attribute])* $visibility const fn $($rest)*
    };
}

/// Declares a static, except under loom, where each run of a model gets a new one.
macro_rules! modelled_static {
    ($($item:item)*) => { $($item)* };
}

pub(crate) use {const_fn, modelled_static};
