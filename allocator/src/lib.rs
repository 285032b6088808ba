//! A fast, compact allocator that can be tapped.

#![no_std]
#![allow(dead_code, unused_imports, unused_macros)]

#[cfg(not(all(
    target_os = "linux",
    target_env = "gnu",
    target_pointer_width = "64",
    target_endian = "little",
    any(target_arch = "x86_64", target_arch = "aarch64")
)))]
compile_error!("tapmalloc supports Linux with glibc on x86-64 and aarch64 only");

#[cfg(test)]
extern crate std;

mod api;
mod arena;
mod config;
mod event;
mod fault;
mod glibc;
mod global;
mod heap;
mod hook;
mod hub;
mod interpose;
mod os;
#[cfg(feature = "record")]
mod record;
mod slab;
mod sync;
mod thread;

#[doc(hidden)]
pub mod c;

pub use fault::Corruption;
pub use global::{Tapmalloc, trim};
pub use heap::check;
pub use heap::report::{Stats, stats};

/// What the project's other crates and macros need. It is no part of the API, and may change.
#[doc(hidden)]
pub mod internal {
    pub use libc;

    pub use crate::c;
    pub use crate::config::{GlibcNames, Kind, SETTINGS, Setting, Values};
    pub use crate::hub::{Hub, OWN as HUB};
    pub use crate::interpose::at_load;
}

#[cfg(feature = "override")]
export_malloc!();

pub use api::{events, hooks};
