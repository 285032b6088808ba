//! The general path, which while the leak check is on leaves no address of a block behind.
//!
//! Each call leaves copies in the stack that it used, where the frames of later calls have gaps.

use core::ptr;

use super::{general, stale};
use crate::heap::base::{FreedBy, Request};
use crate::os::residue;
use crate::slab::Block;

#[inline(always)]
fn without_residue(result: Option<Block>) -> Option<Block> {
    if !stale::must_go(0) {
        return result;
    }
    let address = residue::clear(result.map_or(0, |block| block.expose_provenance().get()));
    Block::new(ptr::with_exposed_provenance_mut(address))
}

#[inline(never)]
pub(crate) extern "C" fn allocate(size: usize, align: usize, zeroed: bool) -> Option<Block> {
    without_residue(general::allocate(size, align, zeroed))
}

/// # Safety
/// As for [`general::free`].
#[inline(never)]
pub(crate) unsafe extern "C" fn free(block: Block, claimed: usize) {
    // SAFETY: the block is live, and is not used again.
    unsafe { general::free(block, claimed) };
    without_residue(None);
}

/// # Safety
/// As for [`general::reallocate`].
#[inline(never)]
pub(crate) unsafe fn reallocate(
    block: Block,
    request: Request,
    freed_by: FreedBy,
) -> Option<Block> {
    // SAFETY: the block is live, and the caller goes on with the result.
    without_residue(unsafe { general::reallocate(block, request, freed_by) })
}
