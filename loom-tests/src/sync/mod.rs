//! The allocator's `sync` module, with loom's types under its real lock and slot.

#![allow(unsafe_code)]

pub(crate) mod futex;
#[allow(dead_code)]
#[path = "../../../allocator/src/sync/lock.rs"]
mod lock;
mod models;
#[path = "../../../allocator/src/sync/slot.rs"]
mod slot;
pub(crate) mod unmodelled;

pub(crate) use loom::cell::UnsafeCell;
pub(crate) use loom::sync::atomic;

pub(crate) use self::lock::{Guard, Lock};
pub(crate) use self::slot::Slot;

/// Loom has no fence that acts on other threads, so both sides get a full one.
pub(crate) fn light_fence() {
    atomic::fence(atomic::Ordering::SeqCst);
    // Loom switches threads only at an atomic, and the slot that is read next is not one of its own.
    atomic::AtomicBool::new(false).load(atomic::Ordering::Relaxed);
}

pub(crate) unsafe fn heavy_fence() -> bool {
    light_fence();
    true
}

/// The models' turns never meet a `fork`.
pub(crate) struct Turn(loom::sync::Mutex<()>);

impl Turn {
    pub(crate) fn new() -> Self {
        Self(loom::sync::Mutex::new(()))
    }

    pub(crate) fn take<T>(&self, work: impl FnOnce() -> T) -> T {
        let _turn = self.0.lock();
        work()
    }
}

/// More rounds would add schedules and no states.
pub(crate) const SPINS: u32 = 1;

/// Loom's would yield, and so leave out the schedules in which the spinner goes on to sleep.
pub(crate) fn spin_loop() {}

/// The models have several threads, and none forks.
pub(crate) mod elision {
    pub(crate) fn is_single_threaded() -> bool {
        false
    }

    pub(crate) fn holds_all_locks() -> bool {
        false
    }
}

macro_rules! const_fn {
    ($function:item) => {
        $function
    };
}

/// A static that each run of a model gets anew.
pub(crate) struct Modelled<T: 'static>(pub(crate) &'static loom::lazy_static::Lazy<T>);

impl<T> std::ops::Deref for Modelled<T> {
    type Target = T;

    fn deref(&self) -> &T {
        self.0.get()
    }
}

macro_rules! modelled_static {
    ($($(#[$attribute:meta])* $visibility:vis static $name:ident: $type:ty = $value:expr;)*) => {$(
        $(#[$attribute])*
        $visibility static $name: $crate::sync::Modelled<$type> = {
            static LAZY: loom::lazy_static::Lazy<$type> = loom::lazy_static::Lazy {
                init: || $value,
                _p: std::marker::PhantomData,
            };
            $crate::sync::Modelled(&LAZY)
        };
    )*};
}

pub(crate) use {const_fn, modelled_static};
