//! What a leak check finds. It passes between copies of the crate, and the fallback has this file too.

/// The live blocks, by what points to them. Sizes are those that were asked for.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
#[repr(C)]
pub struct Leaks {
    /// The bytes of the blocks that nothing points to, and of one block in each lost cycle.
    pub lost_bytes: usize,
    /// Their number.
    pub lost_blocks: usize,
    /// The bytes of the blocks that only lost blocks lead to.
    pub indirect_bytes: usize,
    /// Their number.
    pub indirect_blocks: usize,
    /// The bytes of the blocks that the program can still reach.
    pub reachable_bytes: usize,
    /// Their number.
    pub reachable_blocks: usize,
}
