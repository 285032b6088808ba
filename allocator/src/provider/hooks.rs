//! Holds the hooks on the vendors' functions.
//!
//! They are made at first use, since static ones would be relocated in every process. They never
//! come out.

use core::cell::UnsafeCell;
use core::mem::MaybeUninit;
use core::sync::atomic::AtomicBool;
use core::sync::atomic::Ordering::{Acquire, Release};

use tapmalloc_reloc::Hook;

use super::functions::COUNT;
use crate::sync::Turn;

/// A hook that is made once. Unlike with `spin::Once`, the child of a `fork` does not wait for a
/// maker that stayed in the parent, but makes the hook again.
pub(super) struct LazyHook {
    making: Turn,
    is_made: AtomicBool,
    hook: UnsafeCell<MaybeUninit<Hook>>,
}

// SAFETY: `Hook` is `Sync`. It is written under `making`, before `is_made` lets anyone read it.
unsafe impl Sync for LazyHook {}

impl LazyHook {
    pub(super) const fn new() -> Self {
        Self {
            making: Turn::new(),
            is_made: AtomicBool::new(false),
            hook: UnsafeCell::new(MaybeUninit::zeroed()),
        }
    }

    pub(super) fn get(&self) -> Option<&Hook> {
        // SAFETY: once `is_made` is set, the hook is whole and is never written again.
        let made = || unsafe { (*self.hook.get()).assume_init_ref() };
        self.is_made.load(Acquire).then(made)
    }

    /// Stores `hook`, unless there is one.
    pub(super) fn set(&self, hook: Hook) {
        self.making.take(|| {
            if !self.is_made.load(Acquire) {
                // SAFETY: this thread holds `making`, and nobody reads before `is_made` is set.
                unsafe { (*self.hook.get()).write(hook) };
                self.is_made.store(true, Release);
            }
        });
    }
}

/// One for each entry of `FUNCTIONS`.
pub(super) static HOOKS: [LazyHook; COUNT] = [const { LazyHook::new() }; COUNT];

pub(super) fn get(index: usize) -> Option<&'static Hook> {
    HOOKS.get(index)?.get()
}

/// The replacement at `index`, if it has a function to pass calls on to.
pub(super) fn replacement(index: usize) -> Option<*const ()> {
    let hook = get(index)?;
    (!hook.previous().is_null()).then(|| hook.replacement())
}
