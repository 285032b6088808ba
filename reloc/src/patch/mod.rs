//! Patches a function's own code, so that calls which pass no slot reach the hook too.
//!
//! Exactly one instruction, the *site*, is replaced by a jump, in one store. A thread inside the
//! function is at an instruction boundary, and all boundaries stay, so it goes on unharmed.
//! Only a process with one thread ever has more replaced.
//!
//! ```text
//! function:  [landing pad] [lead-in]  site ──> stub: undo the lead-in, jump to the replacement
//!                                     rest <── trampoline: lead-in, the site's instruction
//! ```
//!
//! Stub and trampoline live in a page near the function, which is never unmapped once used.
#![allow(unsafe_code)]

mod draft;
#[cfg_attr(target_arch = "x86_64", path = "x86_64/mod.rs")]
#[cfg_attr(target_arch = "aarch64", path = "aarch64.rs")]
mod native;
mod record;

use self::draft::Draft;
use self::record::{Edit, Function, Record};
use crate::c_library::is_single_threaded;
use crate::hook::{Definition, Detour};
use crate::loader::{self, Locked, find_object};
use crate::pages::Window;
use crate::resolve::resolve;
use crate::{Error, Hook, Object, definitions};

/// Makes the first instructions of the hooks' functions jump to their replacements. That catches
/// every call: those inside the defining library, and through pointers copied long ago.
///
/// It patches the [`original`](Hook::original), which then becomes a trampoline that runs the
/// function as it was, an earlier patch included. Either all hooks go in or none. Other threads may
/// be anywhere inside the functions. Where several names in the list are one function, such as
/// `mmap` and `mmap64`, the first one's replacement gets the calls.
///
/// A hook may be redirected as well, before or after; see [`Hook::at_entry`].
///
/// # Errors
/// [`Error::Protection`] where code may not be written, [`Error::Unpatchable`],
/// [`Error::NoRoom`], [`Error::Covered`] if another hook has redirected the symbol, and those of
/// [`redirect`](crate::redirect) that come before any change.
///
/// # Safety
/// As for [`redirect`](crate::redirect). The replacements are also called from inside the defining
/// library, under its locks. Do not call this from a signal handler.
pub unsafe fn patch(hooks: &[&'static Hook]) -> Result<(), Error> {
    loader::locked(|lock| {
        resolve(lock, hooks)?;
        let wanted = || {
            hooks.iter().filter(|hook| {
                hook.state(lock).home != Definition::NONE && !hook.detour(lock).installed
            })
        };
        let mut draft = None;
        let prepared = wanted()
            .try_for_each(|hook| prepare(lock, hooks, hook, &mut draft))
            .and_then(|()| draft.as_mut().map_or(Ok(()), Draft::seal));
        if prepared.is_err() {
            // Their records may lie in the draft, which goes now.
            wanted().for_each(|hook| hook.set_detour(lock, Detour::NONE));
            return prepared;
        }

        wanted().for_each(|hook| divert(lock, hook, true));
        let result = wanted().try_for_each(|hook| {
            let edits = record_of(lock, hook).into_iter().flat_map(Record::edits);
            edits.into_iter().try_for_each(|edit| write(hook, edit))
        });
        for hook in wanted() {
            let site = record_of(lock, hook).map(|record| record.site);
            let is_undone = |site: Edit| write(hook, site.reversed()).is_ok() || !is_in(site);
            if result.is_err() && site.is_none_or(is_undone) {
                divert(lock, hook, false);
            } else {
                hook.set_detour(
                    lock,
                    Detour {
                        installed: true,
                        ..hook.detour(lock)
                    },
                );
            }
        }
        result
    })
}

/// Undoes [`patch`]. Hooks that are not patched in are passed over. List the names of one
/// function together here too.
///
/// # Errors
/// [`Error::Covered`], before any change, if a later patch lies on top of one of these.
/// [`Error::Protection`] if code may no longer be written: the hooks before it in the list are out.
///
/// # Safety
/// The process must be able to do without the replacements.
pub unsafe fn unpatch(hooks: &[&'static Hook]) -> Result<(), Error> {
    loader::locked(|lock| {
        let installed = || {
            let hooks = hooks.iter().filter(|hook| hook.detour(lock).installed);
            hooks.filter_map(|hook| Some((hook, record_of(lock, hook)?)))
        };
        for (hook, record) in installed() {
            let is_intact = |edit: Edit| current(edit).is_none_or(|now| edit.knows(now));
            if !record.edits().all(is_intact) {
                return Err(Error::Covered { name: hook.name() });
            }
        }
        // A relay stays, since a thread may be on it.
        installed().try_for_each(|(hook, record)| {
            write(hook, record.site.reversed())?;
            divert(lock, hook, false);
            Ok(())
        })
    })
}

fn record_of(lock: &Locked, hook: &Hook) -> Option<&'static Record> {
    // SAFETY: a hook points only to records in pages that stay mapped.
    unsafe { (hook.detour(lock).record as *const Record).as_ref() }
}

/// Makes the replacement's way onward lead to the trampoline, or back to the function.
fn divert(lock: &Locked, hook: &Hook, diverted: bool) {
    let record = record_of(lock, hook).filter(|_| diverted);
    let detour = Detour {
        trampoline: record.map_or(0, |record| record.trampoline),
        installed: false,
        ..hook.detour(lock)
    };
    hook.set_detour(lock, detour);
    hook.publish(lock);
}

/// Gives `hook` a record: that of another name, its own from an earlier time, or a new one.
fn prepare(
    lock: &Locked,
    hooks: &[&Hook],
    hook: &Hook,
    draft: &mut Option<Draft>,
) -> Result<(), Error> {
    let (name, home) = (hook.name(), hook.state(lock).home);
    let is_same = |record: &&Record| record.function == home.function;
    let still_fits = |record: &&Record| {
        let is_known = |edit: Edit| current(edit).is_some_and(|now| edit.knows(now));
        is_in(record.site.reversed()) && record.edits().all(is_known)
    };
    let earlier = hooks.iter().take_while(|&&it| !core::ptr::eq(it, hook));
    let shared = earlier.filter_map(|it| record_of(lock, it)).find(is_same);
    let known = shared.or(record_of(lock, hook).filter(is_same).filter(still_fits));
    let in_home = |object: &Object| {
        object
            .contains(home.entry)
            .then(|| build(lock, hooks, hook, object, draft))
    };
    let record = match known {
        Some(record) => record,
        None => find_object(in_home).ok_or(Error::NotFound { name })??,
    };
    if record.needs_one_thread && !is_single_threaded() {
        return Err(Error::Unpatchable { name });
    }
    let record = core::ptr::from_ref(record) as usize;
    hook.set_detour(
        lock,
        Detour {
            record,
            ..Detour::NONE
        },
    );
    Ok(())
}

/// Writes the stub and trampoline for `hook`'s function, which `object` defines.
fn build(
    lock: &Locked,
    hooks: &[&Hook],
    hook: &Hook,
    object: &Object,
    draft: &mut Option<Draft>,
) -> Result<&'static Record, Error> {
    let (name, home) = (hook.name(), hook.state(lock).home);
    let unpatchable = Error::Unpatchable { name };
    if !object.contains(home.value) {
        return Err(Error::Covered { name });
    }
    let symbol = definitions::targets(lock, hook, object)
        .map(|it| it.symbol)
        .next();
    let size = symbol
        .filter(|it| !it.is_indirect())
        .map_or(0, |it| it.size());
    let function = Function::new(object, home.function, size).ok_or(unpatchable)?;
    let is_taken = |address| {
        let records = hooks.iter().filter_map(|it| record_of(lock, it));
        records
            .flat_map(Record::edits)
            .any(|edit| edit.address == address)
    };
    let plan = native::plan(&function, &is_taken).ok_or(unpatchable)?;
    let page = Draft::reaching(draft, function.entry)?.ok_or(Error::NoRoom { name })?;
    let record = native::emit(&function, &plan, hook.entry_replacement(), page);
    record.and_then(|it| page.keep(it)).ok_or(unpatchable)
}

/// The bytes that `edit` is about, unless their object has been unloaded.
fn current(edit: Edit) -> Option<u64> {
    find_object(|object| {
        // SAFETY: the bytes lie in a loaded object.
        let read = || unsafe { edit.read() };
        object.contains(edit.address).then(read)
    })
}

fn is_in(edit: Edit) -> bool {
    current(edit) == Some(edit.new)
}

/// Applies `edit` in a window of its own. Closing that interrupts the cores that run this process,
/// so they see each edit before the next one is made.
fn write(hook: &Hook, edit: Edit) -> Result<(), Error> {
    let written = find_object(|object| {
        object.contains(edit.address).then(|| match current(edit) {
            Some(now) if now == edit.new => Ok(()),
            Some(now) if now == edit.old => {
                let _window = Window::open(object, edit.address..edit.address + edit.length)?;
                // SAFETY: the bytes are writable, and either one whole instruction or dead padding.
                unsafe { native::store(edit) };
                Ok(())
            }
            _ => Err(Error::Covered { name: hook.name() }),
        })
    });
    written.unwrap_or(Ok(()))
}
