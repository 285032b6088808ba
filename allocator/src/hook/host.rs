//! Whose `malloc` the process uses.

use core::sync::atomic::{AtomicBool, Ordering::Relaxed};

use tapmalloc_reloc::{LIBC, find_object};

use crate::event::Flags;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Malloc {
    /// That of this object, or of another copy of the library.
    Tapmalloc,
    Glibc,
    /// Another allocator, or a wrapper that may well end in glibc's.
    Other,
}

/// Whose function a library loaded now would get by the name `malloc`.
pub(crate) fn malloc() -> Malloc {
    let address = find_object(|object| object.symbol(c"malloc")).map_or(0, |it| it.addr());
    let owner = find_object(|object| {
        object.contains(address).then(|| {
            let is_here = object.contains((malloc as *const ()).addr());
            if object.is_named(LIBC) {
                Malloc::Glibc
            } else if is_here || object.symbol(c"tapmalloc_subscribe").is_some() {
                Malloc::Tapmalloc
            } else {
                Malloc::Other
            }
        })
    });
    owner.unwrap_or(Malloc::Other)
}

static IS_FOREIGN: AtomicBool = AtomicBool::new(false);

/// Settles [`entry_flags`], before any entry point is patched.
pub(super) fn note_entry_flags() {
    IS_FOREIGN.store(malloc() != Malloc::Tapmalloc, Relaxed);
}

/// What to say of a call that came by a patched entry point, and so perhaps from glibc's malloc.
#[inline]
pub(super) fn entry_flags() -> Flags {
    match IS_FOREIGN.load(Relaxed) {
        true => Flags::MALLOC_LOCKED,
        false => Flags::NONE,
    }
}
