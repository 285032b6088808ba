//! Looking at the heap without changing it.

mod check;
pub(crate) mod stats;

pub use self::check::check;
