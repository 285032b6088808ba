//! A heap profile of this process. There is no heap of ours on this target.

#![allow(unused_variables, reason = "the names are part of the documentation")]

#[path = "../api/profile/error.rs"]
mod error;

pub use self::error::Error;

/// Fails with [`Error::Unsupported`].
pub fn start(interval: usize) -> Result<(), Error> {
    Err(Error::Unsupported)
}

/// Does nothing.
pub fn stop() {}

/// Returns `None`.
pub fn interval() -> Option<usize> {
    None
}

/// Fails with [`Error::Unsupported`].
pub fn write(output: impl FnMut(&[u8])) -> Result<(), Error> {
    Err(Error::Unsupported)
}
