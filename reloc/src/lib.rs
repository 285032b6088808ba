#![doc = include_str!("../README.md")]
#![no_std]
#![cfg(native)]

// Each layer uses only those before it:
// error, elf, arch, sys → c_library → fork, object → symbol, relocation, pages → plt, loader → audit,
// hook, journal, indirect → resolve → definitions, slots → redirect, patch.

mod arch;
mod audit;
#[doc(hidden)]
pub mod c_library;
mod definitions;
mod elf;
mod error;
mod fork;
mod hook;
mod indirect;
mod journal;
mod loader;
mod object;
mod pages;
mod patch;
mod plt;
mod redirect;
mod relocation;
mod resolve;
mod slots;
mod symbol;
mod sys;

#[doc(hidden)]
pub use arch::system_call;
pub use audit::is_bypassed;
#[doc(hidden)]
pub use c_library::LIBC;
pub use error::Error;
pub use fork::FORK_HANDLERS;
pub use hook::Hook;
pub use loader::{find_object, for_each_object, pin};
#[doc(hidden)]
pub use object::symbol_in;
pub use object::{Object, Segment};
pub use patch::{patch, unpatch};
pub use redirect::{redirect, redirect_symbols, restore};
pub use relocation::{Relocation, RelocationKind};
pub use slots::Report;

/// This crate's folder, from which a packaged `tapmalloc-cli` builds the library that it carries.
#[doc(hidden)]
pub const SOURCE: &str = env!("CARGO_MANIFEST_DIR");
