//! Looking at the heap without changing it.

mod check;
#[cfg(not(loom))]
pub(crate) mod own;
pub(crate) mod stats;

pub use self::check::check;
