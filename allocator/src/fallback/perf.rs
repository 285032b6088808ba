//! What each call costs. Nothing is measured on this target.

#[allow(dead_code)]
#[path = "../hub/profiler_table.rs"]
mod table;

pub use self::table::Figures;

/// The name of the counter in use: none.
pub fn counter() -> Option<&'static str> {
    None
}

/// The name and the figures of each call that has been measured: none.
pub fn figures() -> impl Iterator<Item = (&'static str, Figures)> {
    core::iter::empty()
}
