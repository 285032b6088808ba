//! Pointers that are not this heap's.

use crate::fault::Fault;
use crate::slab::Block;

/// # Safety
/// As for C's `free`.
#[cold]
pub(super) unsafe fn free(block: Block) {
    Fault::InvalidPointer.stop(block.addr().get())
}

/// # Safety
/// As for C's `realloc`.
#[cold]
pub(super) unsafe fn reallocate(block: Block, _size: usize) -> Option<Block> {
    Fault::InvalidPointer.stop(block.addr().get())
}

/// # Safety
/// As for C's `malloc_usable_size`.
#[cold]
pub(super) unsafe fn usable_size(block: Block) -> usize {
    Fault::InvalidPointer.stop(block.addr().get())
}
