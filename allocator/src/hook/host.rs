//! Whose `malloc` the process uses. It is settled before any wrapper of ours can blur it.

use core::sync::atomic::{AtomicU8, Ordering::SeqCst};

use tapmalloc_reloc::{LIBC, Object, find_object};

use crate::event::Flags;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Malloc {
    /// That of this copy of the crate, or of the C library.
    Tapmalloc = 1,
    Glibc,
    /// Another allocator, or a wrapper that may well end in glibc's.
    Other,
}

/// A [`Malloc`], or 0 until someone has asked.
static SETTLED: AtomicU8 = AtomicU8::new(0);

/// Asks about the first object that defines `malloc`.
fn definer<T>(ask: impl Fn(&Object, usize) -> T) -> Option<T> {
    find_object(|object| Some(ask(object, object.function(c"malloc")?.addr())))
}

/// Whether the process's `malloc` is defined by the object that holds this code.
pub(crate) fn defines_malloc() -> bool {
    definer(|object, _| object.contains((malloc as *const ()).addr())) == Some(true)
}

/// Records that this copy of the crate is the process's `malloc`.
pub(crate) fn note_ours() {
    SETTLED.store(Malloc::Tapmalloc as u8, SeqCst);
}

pub(crate) fn malloc() -> Malloc {
    if SETTLED.load(SeqCst) == 0 {
        let found = definer(|object, address| match object.contains(address) {
            true if object.is_named(LIBC) => Malloc::Glibc,
            true if object.symbol(c"tapmalloc_owns").is_some() => Malloc::Tapmalloc,
            _ => Malloc::Other,
        });
        let _ = SETTLED.compare_exchange(0, found.unwrap_or(Malloc::Other) as u8, SeqCst, SeqCst);
    }
    match SETTLED.load(SeqCst) {
        1 => Malloc::Tapmalloc,
        2 => Malloc::Glibc,
        _ => Malloc::Other,
    }
}

/// What to say of a call that came by a patched entry point, and so perhaps from glibc's malloc.
#[inline]
pub(super) fn entry_flags() -> Flags {
    match SETTLED.load(SeqCst) == Malloc::Tapmalloc as u8 {
        true => Flags::NONE,
        false => Flags::MALLOC_LOCKED,
    }
}
