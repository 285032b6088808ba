//! The C ABI of tapmalloc: `libtapmalloc.so` and `libtapmalloc.a`.
//!
//! It needs libc alone, so in release it is built without `std`.

#![no_std]
#![allow(unsafe_code)]

#[cfg(not(panic = "abort"))]
extern crate std;

mod cpp_runtime;
#[cfg(target_env = "gnu")]
mod early;
mod neighbours;
mod operators;
#[cfg(target_arch = "x86_64")]
mod properties;
mod public;
#[cfg(panic = "abort")]
mod runtime;
mod wrapped;

#[link(name = "c")]
unsafe extern "C" {}

tapmalloc::export_malloc!(with_neighbours: neighbours::meet);

/// How a copy of the crate in the program finds this library's events. The number is the version
/// of what it points to.
#[unsafe(export_name = "tapmalloc_hub_v1")]
static HUB: &tapmalloc::internal::Hub = &tapmalloc::internal::HUB;
