//! Redirects libc's malloc family, in the three cases that call for it.
//!
//! | The process's `malloc` | Then |
//! |---|---|
//! | ours | libc's symbols lead to us too, for libraries loaded with `RTLD_DEEPBIND` ([`own`]) |
//! | glibc's, with `reloc` asked for at start | everything leads to us: a takeover ([`own`]) |
//! | glibc's otherwise | it stays in charge, behind wrappers that serve the hooks ([`guest`]) |
//!
//! Invariant: whatever takes a block is redirected before anything that hands one out, so no block
//! of ours reaches glibc. Another allocator is never touched.
//!
//! A copy that does not export the family also hears of `mallopt` and `malloc_trim` ([`tuning`]).
//!
//! It stands on `hook`, `glibc` and the heap's C functions.

#![allow(unsafe_code)]

pub(crate) mod guest;
mod own;
mod tuning;

use core::sync::atomic::{AtomicBool, Ordering::Relaxed};

static EXPORTS_MALLOC: AtomicBool = AtomicBool::new(false);

/// The constructor of an object that exports the malloc family. The heap's has run before it.
///
/// Returns whether this and some other object both define `malloc` or `free` ahead of libc.
pub fn at_load() -> bool {
    EXPORTS_MALLOC.store(true, Relaxed);
    own::at_load()
}

/// For every copy's constructor, which runs after [`at_load`].
#[inline(always)]
pub(crate) fn forward_tuning() {
    if !EXPORTS_MALLOC.load(Relaxed) {
        tuning::forward();
    }
}
