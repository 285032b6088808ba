//! Releases that no hook can see. There is no backstop on this target.

#![allow(unused_variables, reason = "the names are part of the documentation")]

#[path = "../api/backstop/error.rs"]
mod error;

use core::ffi::c_void;

pub use self::error::Error;

/// Fails with [`Error::Unsupported`].
#[doc(hidden)]
pub fn start() -> Result<(), Error> {
    Err(Error::Unsupported)
}

/// Fails with [`Error::Unsupported`].
pub fn watch(address: *const c_void, size: usize) -> Result<(), Error> {
    Err(Error::Unsupported)
}

/// Does nothing, since no page is watched.
pub fn barrier() {}
