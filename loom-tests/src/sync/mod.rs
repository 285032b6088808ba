//! The allocator's `sync` module, with loom's types under its real lock and slot.

#![allow(unsafe_code)]

pub(crate) mod futex;
#[path = "../../../allocator/src/sync/lock.rs"]
mod lock;
#[path = "../../../allocator/src/sync/slot.rs"]
mod slot;

pub(crate) use loom::cell::UnsafeCell;
pub(crate) use loom::sync::atomic;

pub(crate) use self::lock::Lock;
pub(crate) use self::slot::Slot;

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

pub(crate) use const_fn;
