//! Reads and rewrites the slots that hold a function's address.
//!
//! A slot is judged by what it holds, not by its name alone. That leaves alone the variables that a
//! program has changed, calls bound to another function of the same name, and the slots of an
//! object that is still being relocated: those hold no address yet, or the hook's.
#![allow(unsafe_code)]

use core::sync::atomic::{AtomicUsize, Ordering};

use crate::definitions::targets;
use crate::hook::Stage;
use crate::journal::{self, Held};
use crate::loader::{Locked, find_object, for_each_object};
use crate::pages::Window;
use crate::plt::{self, DirectJump};
use crate::{Error, Hook, Object, Relocation, RelocationKind};

/// What [`redirect`](crate::redirect) did.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Report {
    /// How many slots it rewrote. Those that wait for lazy binding need no rewriting.
    pub slots: usize,
    /// How many it had to leave: misaligned ones, and those of a second other hooker.
    pub skipped: usize,
    /// Whether `dlsym` and objects loaded later arrive at the hooks too.
    ///
    /// They do not if the kernel kept a symbol table read-only, as `PR_SET_MDWE` does where the
    /// table shares a segment with code. Call [`redirect`](crate::redirect) again after each
    /// load then.
    pub later_loads: bool,
}

struct Slot<'a> {
    object: &'a Object,
    relocation: Relocation<'a>,
    target: usize,
}

impl Slot<'_> {
    /// Whether the slot waits for lazy binding.
    fn is_unbound(&self) -> bool {
        self.relocation.kind() == RelocationKind::JumpSlot
            && plt::is_unbound(self.object, self.target)
    }

    /// Whether another hooker wrote this slot: it holds what no loader would have put there.
    fn is_foreign(&self, lock: &Locked, hook: &Hook) -> bool {
        let state = hook.state(lock);
        let innocent = [
            0,
            hook.replacement_address(),
            state.first.function,
            state.home.function,
        ];
        let is_unrelocated = || {
            let base = self.object.base();
            base != 0 && self.object.contains(base.wrapping_add(self.target))
        };
        // Another version, another object's function of that name, or a program's PLT stub.
        let explains = |object: &Object| {
            let mut symbols = object.symbols_named(hook.name);
            let gives_it = symbols.any(|symbol| {
                symbol.address() == self.target
                    || symbol.is_indirect() && object.contains(self.target)
            });
            gives_it.then_some(())
        };
        self.relocation.kind() != RelocationKind::Data
            && !innocent.contains(&self.target)
            && !self.is_unbound()
            && !is_unrelocated()
            && self.asks_for(lock, hook)
            && find_object(explains).is_none()
    }

    /// Whether the version that the slot asks for is one that `hook` aims at.
    fn asks_for(&self, lock: &Locked, hook: &Hook) -> bool {
        let version = self.relocation.version();
        let offers = |object: &Object| {
            let mut offered = targets(lock, hook, object).map(|it| it.symbol.version());
            offered.any(|offer| offer == version).then_some(())
        };
        version.is_none() || find_object(offers).is_some()
    }

    /// Stores `to`, unless the slot has changed since it was read.
    fn replace(&self, window: &mut Option<Window>, to: usize) -> Result<bool, Error> {
        let address = self.relocation.address();
        if let Some(jump) = DirectJump::of(self.object, self.relocation.entry) {
            jump.undo(self.object, address)?;
        }
        if !window.as_ref().is_some_and(|open| open.covers(address)) {
            *window = None;
            *window = Some(Window::open(self.object, address..address + 1)?);
        }
        // SAFETY: the slot is aligned, and the window makes it writable.
        let word = unsafe { AtomicUsize::from_ptr(address as *mut usize) };
        let swap = word.compare_exchange(self.target, to, Ordering::Release, Ordering::Relaxed);
        Ok(swap.is_ok())
    }
}

/// Visits the slots named by the `hooks` whose stage is `wanted`. Returns how many were misaligned.
fn each_slot(
    lock: &Locked,
    hooks: &[&Hook],
    wanted: impl Fn(Stage) -> bool,
    mut visit: impl FnMut(&Hook, &Slot<'_>, &mut Option<Window>),
) -> usize {
    let mut misaligned = 0;
    for_each_object(|object| {
        let mut window = None;
        for relocation in object.relocations() {
            for hook in hooks
                .iter()
                .filter(|it| relocation.symbol.is_named(it.name()))
            {
                if !wanted(hook.state(lock).stage)
                    || hook.version.is_some() && hook.version != relocation.version()
                {
                    continue;
                }
                let address = relocation.address() as *mut usize;
                if !address.is_aligned() {
                    misaligned += 1;
                    continue;
                }
                // SAFETY: a relocation's slot lies in a loaded segment, and this one is aligned.
                let target = unsafe { AtomicUsize::from_ptr(address) }.load(Ordering::Relaxed);
                visit(
                    hook,
                    &Slot {
                        object,
                        relocation,
                        target,
                    },
                    &mut window,
                );
            }
        }
    });
    misaligned
}

/// Notes which other hooker's function each pending hook has to chain to.
pub fn survey(lock: &Locked, hooks: &[&Hook]) {
    each_slot(
        lock,
        hooks,
        |stage| stage == Stage::Pending,
        |hook, slot, _| {
            if slot.is_foreign(lock, hook) {
                hook.update(lock, |state| match state.foreign {
                    0 => state.foreign = slot.target,
                    foreign => state.has_rivals |= foreign != slot.target,
                });
            }
        },
    );
}

/// Refuses if a hooker that came later has taken over a slot, and so relies on the hook.
pub fn check_uncovered(lock: &Locked, hooks: &[&Hook]) -> Result<(), Error> {
    let mut result = Ok(());
    each_slot(
        lock,
        hooks,
        |stage| stage != Stage::Idle,
        |hook, slot, _| {
            let state = hook.state(lock);
            if !state.has_rivals && !state.replaces(slot.target) && slot.is_foreign(lock, hook) {
                result = Err(Error::Covered { name: hook.name() });
            }
        },
    );
    result
}

/// Points slots at the hooks. Stops writing at the first error.
pub fn point_in(lock: &Locked, hooks: &[&Hook], report: &mut Report) -> Result<(), Error> {
    let mut result = Ok(());
    report.skipped += each_slot(
        lock,
        hooks,
        |stage| stage != Stage::Idle,
        |hook, slot, window| {
            let state = hook.state(lock);
            // With the symbols rewritten, lazy binding finds the hook by itself.
            let must_bind =
                || !state.symbols_rewritten && slot.is_unbound() && slot.asks_for(lock, hook);
            if result.is_err() || slot.target == hook.replacement_address() {
                return;
            }
            if !state.replaces(slot.target) && !must_bind() {
                report.skipped += usize::from(slot.is_foreign(lock, hook));
                return;
            }
            match slot.replace(window, hook.replacement_address()) {
                Ok(true) => report.slots += 1,
                Ok(false) => return report.skipped += 1,
                Err(error) => return result = Err(error),
            }
            let address = slot.relocation.address();
            if slot.target == state.foreign {
                journal::record(lock, hook, address, Held::Foreign);
            } else if slot.target == state.home.function && state.home != state.first {
                journal::record(lock, hook, address, Held::Home);
            }
        },
    );
    result
}

/// Points the slots of pending hooks back. Goes on past an error, and returns it at the end.
pub fn point_out(lock: &Locked, hooks: &[&Hook]) -> Result<(), Error> {
    let mut result = Ok(());
    each_slot(
        lock,
        hooks,
        |stage| stage == Stage::Pending,
        |hook, slot, window| {
            let state = hook.state(lock);
            // A replacement that is exported under the name keeps the slots that the loader gave it.
            let exports = |object: &Object| {
                let mut symbols = object.symbols_named(hook.name);
                symbols.any(|it| it.address() == slot.target).then_some(())
            };
            if slot.target != hook.replacement_address() {
                return;
            }
            let former = match journal::recall(lock, hook, slot.relocation.address()) {
                Some(Held::Foreign) => state.foreign,
                Some(Held::Home) => state.home.function,
                None if find_object(exports).is_some() => return,
                None => state.first.function,
            };
            result = result.and(slot.replace(window, former).map(drop));
        },
    );
    result
}
