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
mod config;
mod event;
mod hook;
mod hub;
mod os;
mod sync;

pub use api::{events, hooks};
/// For the C library to export.
#[doc(hidden)]
pub use hub::{Hub, OWN as HUB};
