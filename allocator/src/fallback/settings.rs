//! The settings. There are none on this target.

#![allow(unused_variables, reason = "the names are part of the documentation")]

#[path = "../api/settings/types.rs"]
mod types;

pub use self::types::{Error, Value};

/// Fails with [`Error::Unsupported`].
pub fn set(name: &str, value: &str) -> Result<(), Error> {
    Err(Error::Unsupported)
}

/// Fails with [`Error::Unsupported`].
pub fn get(name: &str) -> Result<Value, Error> {
    Err(Error::Unsupported)
}
