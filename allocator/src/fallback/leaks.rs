//! Finds the blocks that nothing points to. There is no leak check on this target.

#[path = "../api/leaks/error.rs"]
mod error;
#[path = "../hub/leaks.rs"]
mod totals;

pub use self::error::Error;
pub use self::totals::Leaks;

/// Scans nothing.
///
/// # Errors
/// Always [`Error::Off`].
pub fn scan() -> Result<Leaks, Error> {
    Err(Error::Off)
}
