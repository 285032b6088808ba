//! Finds the definitions that hooks aim at. It changes nothing outside the hooks.
#![allow(unsafe_code)]

use crate::hook::{Definition, Stage, State};
use crate::loader::{Locked, try_each_object};
use crate::symbol::Symbol;
use crate::{Error, Hook, LIBC, Object, arch};

/// Fills in the definitions of every idle hook. An optional one that has none stays empty.
pub fn resolve(lock: &Locked, hooks: &[&Hook]) -> Result<(), Error> {
    let idle = || {
        hooks
            .iter()
            .filter(|it| it.state(lock).stage == Stage::Idle)
    };
    idle().for_each(|hook| hook.update(lock, |state| *state = State::EMPTY));

    let mut has_libc = false;
    try_each_object(|object| {
        let is_libc = object.is_named(LIBC);
        has_libc |= is_libc;
        idle().try_for_each(|hook| consider(lock, hook, object, is_libc))
    })?;
    if !has_libc {
        return Err(Error::StaticExecutable);
    }

    for (index, hook) in hooks.iter().enumerate() {
        let (name, first) = (hook.name(), hook.state(lock).first);
        let is_same = |other: &&Hook| other.state(lock).first.entry == first.entry;
        if first == Definition::NONE {
            if !hook.optional {
                return Err(Error::NotFound { name });
            }
        } else if hooks.iter().take(index).any(is_same) {
            return Err(Error::Duplicate { name });
        }
    }
    Ok(())
}

fn consider(lock: &Locked, hook: &Hook, object: &Object, is_libc: bool) -> Result<(), Error> {
    let mut state = hook.state(lock);
    let is_first = state.first == Definition::NONE;
    let wanted = match hook.object {
        Some(name) => is_first && object.is_named(name),
        None => is_first || is_libc,
    };
    if !wanted {
        return Ok(());
    }
    let symbol = object.definition(hook.name, hook.version);
    // A replacement may be exported under the function's own name.
    let is_target =
        |it: &Symbol<'_>| it.is_function() && it.address() != hook.replacement_address();
    let Some(symbol) = symbol
        .filter(is_target)
        .filter(|_| is_libc || !object.is_vdso())
    else {
        return Ok(());
    };

    let value = symbol.address();
    let mut function = value;
    if symbol.is_indirect() {
        if !is_libc && !lock.settled {
            return Err(Error::Busy);
        }
        // SAFETY: the symbol names a resolver, and its object is relocated.
        function = unsafe { arch::call_resolver(value) };
    }
    let entry = symbol.value().as_ptr() as usize;
    state.home = Definition {
        entry,
        value,
        function,
    };
    if is_first {
        state.first = state.home;
    }
    hook.update(lock, |old| *old = state);
    Ok(())
}
