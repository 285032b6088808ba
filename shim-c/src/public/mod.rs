//! The `tapmalloc_*` functions of `include/tapmalloc.h`.
//!
//! The header is generated from this folder, comments included, so those speak to C programmers.
//! After a change: `scripts/promises --update`.

#![allow(unsafe_code)]

mod backstop;
mod constants;
mod device;
mod events;
mod heap;
mod hooks;
mod leaks;
mod live;
mod orig;
mod profiler;
mod queue;
mod settings;
mod software;

use core::ffi::c_int;

use tapmalloc::events::Error;

/// The negative `errno` that stands for `error`.
fn negative(error: Error) -> c_int {
    -match error {
        Error::TooManySubscribers => libc::ENOSPC,
        Error::OutOfMemory => libc::ENOMEM,
        _ => libc::EINVAL,
    }
}
