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
//! It stands on `hook`, `glibc` and the heap's C functions.

#![allow(unsafe_code)]

pub(crate) mod guest;
mod own;

pub use self::own::at_load;
