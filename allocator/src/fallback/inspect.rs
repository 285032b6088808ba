//! Looking after a heap that is not there.

use core::fmt;

/// What tapmalloc's own heap holds, in bytes. On this target every figure is 0.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Stats {
    /// In blocks that the program has.
    pub in_use: usize,
    /// Mapped for blocks.
    pub mapped: usize,
    /// Ready for [`trim`] to give back.
    pub releasable: usize,
    /// In free blocks that threads keep at hand.
    pub cached: usize,
    /// In blocks that have a mapping of their own.
    pub direct: usize,
    /// How many blocks have a mapping of their own.
    pub direct_blocks: usize,
    /// How many arenas there are.
    pub arenas: usize,
}

/// Returns zeros: the system's allocator does not give its figures.
pub fn stats() -> Stats {
    Stats::default()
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
