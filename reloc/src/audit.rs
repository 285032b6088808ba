//! Looks for calls that go past a hook, by other means than those that put hooks in.
//!
//! It does not ask which relocations can be rewritten, only where each one leads now. So it also
//! notices a type of relocation, or a way of binding, that the rest of the crate has missed.
#![allow(unsafe_code)]

use core::ffi::CStr;

use crate::loader::find_object;
use crate::plt::{self, DirectJump};
use crate::{LIBC, Object, arch, elf};

/// Whether some loaded object may call `name` without passing the hook that redirects it.
///
/// That is so if a reference leads into libc, or into another object whose definition has been
/// redirected; and if an object has relocations that cannot be read. A patch is not considered.
#[doc(hidden)]
pub fn is_bypassed(name: &CStr) -> bool {
    let is_behind_hook = |target: usize| {
        let holder = find_object(|object| {
            object.contains(target).then(|| {
                let definition = object.function(name);
                definition.is_some_and(|it| object.is_named(LIBC) || !object.contains(it.addr()))
            })
        });
        holder == Some(true)
    };
    let bypasses = |object: &Object| {
        let references = object.symbol_references();
        let named = references.filter(|entry| object.symbol_at(entry.symbol).is_named(name));
        let mut targets = named.filter_map(|entry| target_of(object, entry));
        (object.tables.has_unknown_relocations || targets.any(is_behind_hook)).then_some(())
    };
    find_object(bypasses).is_some()
}

/// Where a call by way of `entry` goes, unless that is for the loader or the program to decide.
fn target_of(object: &Object, entry: &elf::Rela) -> Option<usize> {
    if let Some(jump) = DirectJump::of(object, entry) {
        return Some(jump.target);
    }
    let address = object.base().wrapping_add(entry.offset);
    let slot = address as *const [u8; size_of::<usize>()];
    // A pointer in data is hooked if it is aligned. From then on the program may store anything.
    let is_variable = entry.kind == arch::ABSOLUTE && slot.cast::<usize>().is_aligned();
    let segment = object.segment_at(address)?;
    if is_variable || address + size_of::<usize>() > segment.range.end {
        return None;
    }
    // SAFETY: the bytes lie in a loaded segment, which the loader has written them to.
    let target = usize::from_ne_bytes(unsafe { slot.read_volatile() });
    (entry.kind != arch::JUMP_SLOT || !plt::is_unbound(object, target)).then_some(target)
}
