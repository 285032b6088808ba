//! Putting hooks in and taking them out.
//!
//! Both go in two steps, with a wait for any `dlopen` under way between them. First the symbols
//! change; then the slots. An object that was listed before the first step is relocated by the
//! second, so its pages can be opened and closed without upsetting the loader. One that is listed
//! later binds to the new symbols, and has no slot that needs a store.
#![allow(unsafe_code)]

use crate::definitions::{self, Direction};
use crate::hook::{Definition, Stage};
use crate::loader::{self, Locked, for_each_object, try_each_object};
use crate::resolve::resolve;
use crate::slots::{self, Report};
use crate::{Error, Hook, indirect, journal};

/// Sends every call of the hooks' functions to their replacements: those from loaded objects, from
/// objects loaded later, and through pointers that `dlsym` gives from now on.
///
/// Either all hooks go in or none. A hook that is in already stays, and gets any slots that it
/// lacks. Other threads may call the functions, `dlopen`, `dlclose` and this function meanwhile.
/// It waits for a `dlopen` under way, so hold no lock that a library's constructor may take.
///
/// # Errors
/// [`Error::NotFound`], [`Error::Duplicate`], [`Error::TooManyIndirect`] and
/// [`Error::StaticExecutable`] come before any change. After [`Error::Protection`] and
/// [`Error::Busy`] the changes have been undone, though a replacement may have been called.
///
/// # Safety
/// Each replacement must have its function's type, keep its contract, and stay loaded (see
/// [`pin`](crate::pin)). It may be called at once, on any thread. No other thread may be in
/// [`restore`] with one of these hooks.
pub unsafe fn redirect(hooks: &[&'static Hook]) -> Result<Report, Error> {
    loader::locked(|lock| {
        begin(lock, hooks)?;
        slots::survey(lock, hooks);
        at(Stage::Pending, lock, hooks).for_each(|hook| hook.publish(lock));
        for_each_object(|object| {
            if definitions::rewrite(lock, hooks, Stage::Pending, object, Direction::In).is_err() {
                at(Stage::Pending, lock, hooks)
                    .filter(|hook| definitions::targets(lock, hook, object).next().is_some())
                    .for_each(|hook| hook.update(lock, |state| state.symbols_rewritten = false));
            }
        });
        Ok(())
    })?;
    let result = loader::locked_after_loads(|lock| {
        let later_loads = later_loads(lock, hooks);
        if !later_loads && !lock.settled {
            return Err(Error::Busy);
        }
        let mut report = Report {
            slots: 0,
            skipped: 0,
            later_loads,
        };
        slots::point_in(lock, hooks, &mut report)?;
        advance(lock, hooks, Stage::Pending, Stage::Installed);
        Ok(report)
    });
    result.inspect_err(|_| _ = withdraw(hooks, Stage::Idle))
}

/// Redirects `dlsym`, lazy binding and objects loaded later, and leaves bound slots as they are.
///
/// This reads no relocation, so its cost does not grow with the size of the program. It suits
/// code that runs at every start. [`redirect`] can add the slots later.
///
/// # Errors
/// As for [`redirect`]; and a symbol table that stays read-only is an [`Error::Protection`].
///
/// # Safety
/// As for [`redirect`].
pub unsafe fn redirect_symbols(hooks: &[&'static Hook]) -> Result<(), Error> {
    let mut begun = false;
    let result = loader::locked(|lock| {
        begin(lock, hooks)?;
        begun = true;
        at(Stage::Pending, lock, hooks).for_each(|hook| hook.publish(lock));
        try_each_object(|it| definitions::rewrite(lock, hooks, Stage::Pending, it, Direction::In))?;
        advance(lock, hooks, Stage::Pending, Stage::Installed);
        Ok(())
    });
    if result.is_err() && begun {
        _ = withdraw(hooks, Stage::Idle);
    }
    result
}

/// Undoes [`redirect`] and [`redirect_symbols`], also in objects loaded since. Hooks that are not
/// in are passed over.
///
/// A replacement can still be reached afterwards, by a call under way or a copied pointer, and
/// [`Hook::previous`] stays valid for it.
///
/// # Errors
/// [`Error::Covered`], before any change, if a later hooker chains to one of the hooks.
/// [`Error::Protection`] if a page has been sealed since: all other slots are restored, and the
/// hooks still count as redirected.
///
/// # Safety
/// The process must be able to do without the replacements. No other thread may be in
/// [`redirect`] or this function with one of these hooks.
pub unsafe fn restore(hooks: &[&'static Hook]) -> Result<(), Error> {
    loader::locked(|lock| {
        try_each_object(|object| {
            at(Stage::Installed, lock, hooks).try_for_each(|hook| {
                let mut targets = definitions::targets(lock, hook, object);
                match targets.all(|it| [it.plain, it.hooked].contains(&it.symbol.address())) {
                    true => Ok(()),
                    false => Err(Error::Covered { name: hook.name() }),
                }
            })
        })?;
        slots::check_uncovered(lock, hooks)?;
        advance(lock, hooks, Stage::Installed, Stage::Pending);
        Ok(())
    })?;
    withdraw(hooks, Stage::Installed)
}

fn at<'a>(stage: Stage, lock: &Locked, hooks: &[&'a Hook]) -> impl Iterator<Item = &'a Hook> {
    hooks
        .iter()
        .copied()
        .filter(move |hook| hook.state(lock).stage == stage)
}

fn advance(lock: &Locked, hooks: &[&Hook], from: Stage, to: Stage) {
    at(from, lock, hooks).for_each(|hook| hook.update(lock, |state| state.stage = to));
}

fn later_loads(lock: &Locked, hooks: &[&Hook]) -> bool {
    let mut states = hooks.iter().map(|hook| hook.state(lock));
    states.all(|state| state.stage == Stage::Idle || state.symbols_rewritten)
}

/// Makes the idle hooks whose function exists pending.
fn begin(lock: &Locked, hooks: &[&Hook]) -> Result<(), Error> {
    resolve(lock, hooks)?;
    for hook in at(Stage::Idle, lock, hooks) {
        let (name, state) = (hook.name(), hook.state(lock));
        if [state.first, state.home]
            .iter()
            .any(|it| it.value != it.function)
        {
            let resolver = indirect::resolver_for(hook.replacement_address());
            let resolver = resolver.ok_or(Error::TooManyIndirect { name })?;
            hook.update(lock, |state| state.resolver = resolver);
        }
    }
    for hook in at(Stage::Idle, lock, hooks) {
        hook.update(lock, |state| {
            if state.first != Definition::NONE {
                state.stage = Stage::Pending;
                state.symbols_rewritten = true;
            }
        });
    }
    Ok(())
}

/// Takes the pending hooks out. They end idle, or at `on_failure` if something of them remains.
fn withdraw(hooks: &[&Hook], on_failure: Stage) -> Result<(), Error> {
    let symbols = loader::locked(|lock| {
        let mut result = Ok(());
        for_each_object(|object| {
            let pending = Stage::Pending;
            result = result.and(definitions::rewrite(
                lock,
                hooks,
                pending,
                object,
                Direction::Out,
            ));
        });
        result
    });
    loader::locked_after_loads(|lock| {
        // While a symbol gives the hook, an object being relocated could have slots that hold it.
        let may_write = symbols.is_ok() || lock.settled;
        let result = symbols.and(if may_write {
            slots::point_out(lock, hooks)
        } else {
            Ok(())
        });
        let end = if result.is_ok() {
            Stage::Idle
        } else {
            on_failure
        };
        if end == Stage::Idle {
            at(Stage::Pending, lock, hooks).for_each(|hook| journal::forget(lock, hook));
        }
        advance(lock, hooks, Stage::Pending, end);
        let is_patched = |hook: &&Hook| hook.detour(lock).installed;
        at(Stage::Idle, lock, hooks)
            .filter(is_patched)
            .for_each(|hook| hook.publish(lock));
        result
    })
}
