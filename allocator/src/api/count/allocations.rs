//! The counts.

/// What a thread asked of the heap during [`count_allocations`](crate::count_allocations).
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Allocations {
    /// Blocks allocated. A `realloc` is an allocation and a free.
    pub blocks: u64,
    /// The sum of the sizes asked for.
    pub bytes: u64,
    /// Blocks freed, whenever they were allocated.
    pub frees: u64,
}

impl Allocations {
    pub(super) fn plus(self, more: Self) -> Self {
        Self {
            blocks: self.blocks.wrapping_add(more.blocks),
            bytes: self.bytes.wrapping_add(more.bytes),
            frees: self.frees.wrapping_add(more.frees),
        }
    }
}
