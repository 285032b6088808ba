//! The C ABI of tapmalloc: `libtapmalloc.so` and `libtapmalloc.a`.
//!
//! It needs libc alone, so in release it is built without `std`.

#![no_std]
#![allow(unsafe_code)]

#[cfg(not(panic = "abort"))]
extern crate std;

mod cpp_runtime;
mod heap;
mod operators;
#[cfg(panic = "abort")]
mod runtime;

#[link(name = "c")]
unsafe extern "C" {}

tapmalloc::export_malloc!();
