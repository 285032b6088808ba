//! Passing a call on to whoever had it before us, and knowing it when it comes round again.
//!
//! A preloaded wrapper that chains by `RTLD_NEXT` finds our hook, and another hooker may finish
//! with `syscall`. So a thread notes which hooks it has passed through, to break the circle, and
//! which call's events it has raised, to raise them once.

use core::cell::Cell;

use tapmalloc_reloc::Hook;

use crate::event::Kind;
use crate::hub::Known;
use crate::os::tls::thread_area;

struct Thread {
    known: Cell<Known>,
    /// A bit for each hook that is waiting for its previous target to return.
    passed: Cell<u32>,
}

thread_area!(mod current: Thread);

/// Whether `call` is the calling thread's known call, or the `brk` inside its `sbrk`.
#[inline]
pub(super) fn is_known(call: Known) -> bool {
    let known = current::with(|thread| thread.known.get());
    known == call || (known.kind, call.kind) == (Kind::SBRK, Kind::BRK)
}

/// Sets the calling thread's known call, and returns the one to put back afterwards.
#[inline]
pub(crate) fn swap_known(known: Known) -> Known {
    current::with(|thread| thread.known.replace(known))
}

/// A hooked function.
pub(super) struct Function {
    pub(super) hook: Hook,
    /// Unique among the functions, and below 32.
    pub(super) number: u32,
}

impl Function {
    /// Whether other code stands between our hook and libc.
    #[inline]
    pub(super) fn has_neighbour(&self) -> bool {
        self.hook.previous() != self.hook.original()
    }

    /// Whether this and `other` lead straight to one function of libc's.
    #[inline]
    pub(super) fn is_alias_of(&self, other: &Self) -> bool {
        !self.has_neighbour() && self.hook.previous() == other.hook.previous()
    }

    /// `target`, except that a call which came by the patched entry point has only libc left.
    #[inline(always)]
    pub(super) fn onward<const AT_ENTRY: bool>(&self, target: *const ()) -> *const () {
        if AT_ENTRY {
            self.hook.original()
        } else {
            target
        }
    }

    /// Runs `invoke` on the function that should get `call` next.
    #[inline(always)]
    pub(super) fn pass_on<T>(&self, call: Known, invoke: impl FnOnce(*const ()) -> T) -> T {
        // With nobody to come round, nothing is noted, and so a signal handler's call cannot be
        // mistaken for the one that it interrupted.
        if !self.has_neighbour() && call.kind != Kind::SBRK {
            return invoke(self.hook.previous());
        }
        self.pass_on_noted(call, invoke)
    }

    #[inline(never)]
    fn pass_on_noted<T>(&self, call: Known, invoke: impl FnOnce(*const ()) -> T) -> T {
        current::with(|thread| {
            let (passed, bit) = (thread.passed.get(), 1 << self.number);
            let target = match passed & bit {
                0 => self.hook.previous(),
                _ => self.hook.original(),
            };
            thread.passed.set(passed | bit);
            let outer = thread.known.replace(call);
            let result = invoke(target);
            thread.known.set(outer);
            thread.passed.set(passed);
            result
        })
    }
}
