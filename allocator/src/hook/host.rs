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

/// The objects that define `malloc` and come before libc.
#[derive(Default)]
pub(crate) struct Definers {
    count: usize,
    /// The place among them of the object that holds this code.
    own_place: Option<usize>,
    /// Whether an object before that one defines `free` alone.
    is_free_wrapped: bool,
}

impl Definers {
    /// The walk ends at libc, which `at_libc` gets to see, so that start-up needs no other.
    pub(crate) fn find(at_libc: impl Fn(&Object)) -> Self {
        let mut found = Self::default();
        find_object(|object| {
            if object.is_named(LIBC) {
                at_libc(object);
                return Some(());
            }
            if object.function(c"malloc").is_some() {
                if object.contains((malloc as *const ()).addr()) {
                    found.own_place = Some(found.count);
                }
                found.count += 1;
            } else if found.own_place.is_none() {
                found.is_free_wrapped |= object.function(c"free").is_some();
            }
            None
        });
        found
    }

    /// Whether the process's `malloc` is that of the object that holds this code.
    pub(crate) fn begin_with_us(&self) -> bool {
        self.own_place == Some(0)
    }

    /// Whether the process's `malloc` is that of some other object than this one.
    #[cfg(feature = "record")]
    pub(crate) fn is_first_another_s(&self) -> bool {
        self.count > 0 && !self.begin_with_us()
    }

    pub(crate) fn are_us_and_others(&self) -> bool {
        self.own_place.is_some() && (self.count > 1 || self.is_free_wrapped)
    }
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
