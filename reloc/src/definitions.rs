//! Rewrites the symbols that define a function, so that `dlsym`, lazy binding and objects loaded
//! later all arrive at the hook. The loader adds the object's base to a symbol's value, with
//! wrapping, so any address can be expressed.

use core::sync::atomic::Ordering;

use crate::hook::Stage;
use crate::loader::Locked;
use crate::pages::Window;
use crate::symbol::Symbol;
use crate::{Error, Hook, Object};

/// A symbol that a hook has changed or would change.
pub struct Target<'a> {
    pub symbol: Symbol<'a>,
    /// What it gives without the hook.
    pub plain: usize,
    /// What it gives with the hook.
    pub hooked: usize,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Direction {
    In,
    Out,
}

/// The symbols in `object` that `hook` aims at, whatever they give now.
pub fn targets<'a>(
    lock: &Locked,
    hook: &Hook,
    object: &'a Object,
) -> impl Iterator<Item = Target<'a>> {
    let state = hook.state(lock);
    let definition = [state.first, state.home]
        .into_iter()
        .find(|it| object.contains(it.entry));
    definition.into_iter().flat_map(move |definition| {
        object.symbols_named(hook.name).filter_map(move |symbol| {
            let plain = definition.value;
            let hooked = if symbol.is_indirect() {
                state.resolver
            } else {
                hook.replacement_address()
            };
            let is_main = symbol.value().as_ptr() as usize == definition.entry;
            let is_twin = hook.version.is_none()
                && symbol.is_defined()
                && [plain, hooked].contains(&symbol.address());
            (is_main || is_twin).then_some(Target {
                symbol,
                plain,
                hooked,
            })
        })
    })
}

/// Changes the symbols in `object` of the `hooks` that are at `stage`: all of them or none.
pub fn rewrite(
    lock: &Locked,
    hooks: &[&Hook],
    stage: Stage,
    object: &Object,
    direction: Direction,
) -> Result<(), Error> {
    let each_change = |visit: &mut dyn FnMut(Symbol<'_>, usize)| {
        for hook in hooks.iter().filter(|hook| hook.state(lock).stage == stage) {
            for Target {
                symbol,
                plain,
                hooked,
            } in targets(lock, hook, object)
            {
                let (from, to) = match direction {
                    Direction::In => (plain, hooked),
                    Direction::Out => (hooked, plain),
                };
                if symbol.address() == from {
                    visit(symbol, to.wrapping_sub(object.base()));
                }
            }
        }
    };
    let (mut start, mut end) = (usize::MAX, 0);
    each_change(&mut |symbol, _| {
        let address = symbol.value().as_ptr() as usize;
        (start, end) = (start.min(address), end.max(address + size_of::<usize>()));
    });
    if start < end {
        let _window = Window::open(object, start..end)?;
        each_change(&mut |symbol, value| symbol.value().store(value, Ordering::Release));
    }
    Ok(())
}
