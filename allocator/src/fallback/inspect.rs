//! Looking after a heap that is not there.

#[path = "../api/stats/types.rs"]
mod types;

use core::fmt;

pub use self::types::{ClassStats, Stats};

/// Returns zeros: the system's allocator does not give its figures.
pub fn stats() -> Stats {
    Stats::default()
}

/// Returns no classes.
pub fn class_stats() -> impl Iterator<Item = ClassStats> {
    core::iter::empty()
}

/// Returns 0: the system's allocator decides when memory goes back.
pub fn trim() -> usize {
    0
}

/// Fails, since it cannot see whether the system's heap is sound.
pub fn check() -> Result<(), Corruption> {
    Err(Corruption { _private: () })
}

/// Why [`check`] did not pass. On this target it only means that nothing was checked.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Corruption {
    _private: (),
}

impl fmt::Display for Corruption {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str("tapmalloc has no heap to look at on this target; check tapmalloc::IS_NATIVE")
    }
}

/// The message, since `unwrap` would otherwise show the type's name alone.
impl fmt::Debug for Corruption {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, out)
    }
}

impl core::error::Error for Corruption {}
