//! The canaries and other marks that `TAPMALLOC_CHECK` puts in blocks.
//!
//! ```text
//!   live   | the program's bytes | canary | ... | trailer: the size asked for |
//!   free   | stamp | stamp | ...                | trailer: "free"             |
//! ```
//!
//! Each mark is mixed with the block's address, so that a copy of one means nothing elsewhere.
//! While checking, every free block that has a class is stamped, from the moment it exists.

use crate::chunk::Chunk;
use crate::fault::Fault;
use crate::slab::Block;
use crate::slab::class::Geometry;

const WORD: usize = size_of::<usize>();
const FREE: usize = usize::MAX;

/// What the canary and the trailer take.
pub(crate) const PADDING: usize = 2 * WORD;

/// The bytes to allocate for a block of `size`.
#[inline(always)]
pub(crate) fn padded(size: usize) -> usize {
    size.max(WORD).saturating_add(PADDING)
}

#[inline(always)]
fn key(block: Block) -> usize {
    // The first byte of a canary is never ASCII, least of all the zero that ends a string.
    (block.addr().get() << 8) ^ 0xffff_ffff_b4d2_878b
}

/// # Safety
/// `offset` is within `block`. The functions below need that it has `usable` bytes, at least
/// `padded(0)`, that the caller may use.
#[inline(always)]
unsafe fn word(block: Block, offset: usize) -> *mut usize {
    // SAFETY: the offset is within the block.
    unsafe { block.add(offset).cast().as_ptr() }
}

/// Marks `block` as live with `size` bytes, for which it is padded.
///
/// # Safety
/// As for [`word`].
#[inline(always)]
pub(crate) unsafe fn arm(block: Block, usable: usize, size: usize) {
    debug_assert!(padded(size) <= usable);
    // SAFETY: each mark lies within the block's `usable` bytes.
    unsafe {
        word(block, size).write_unaligned(key(block));
        word(block, usable - WORD).write(key(block) ^ size);
    }
}

/// The size that `block` was asked with. Stops the program if it is free or has overflowed.
///
/// # Safety
/// As for [`word`].
#[inline(always)]
pub(crate) unsafe fn verify_live(block: Block, usable: usize, freed: Fault) -> usize {
    // SAFETY: each mark lies within the block's `usable` bytes.
    unsafe {
        live_size(block, usable).unwrap_or_else(|| {
            let is_free = word(block, usable - WORD).read() ^ key(block) == FREE;
            let fault = if is_free { freed } else { Fault::Overflow };
            fault.stop(block.addr().get())
        })
    }
}

/// The size that `block` was asked with, if it is live and its marks are whole.
///
/// # Safety
/// As for [`word`].
#[inline(always)]
pub(crate) unsafe fn live_size(block: Block, usable: usize) -> Option<usize> {
    // SAFETY: the trailer is within the block, and the canary is read only if it is.
    unsafe {
        let size = word(block, usable - WORD).read() ^ key(block);
        (size <= usable - PADDING && word(block, size).read_unaligned() == key(block))
            .then_some(size)
    }
}

/// # Safety
/// As for [`word`].
#[inline(always)]
pub(crate) unsafe fn stamp_free(block: Block, usable: usize) {
    // SAFETY: each mark lies within the block's `usable` bytes.
    unsafe {
        block.cast().write([key(block); 2]);
        word(block, usable - WORD).write(key(block) ^ FREE);
    }
}

/// Stops the program if `block`, which is about to be handed out, was written to while free.
///
/// # Safety
/// As for [`word`].
#[inline(always)]
pub(crate) unsafe fn verify_free(block: Block, usable: usize) {
    // SAFETY: each mark lies within the block's `usable` bytes.
    let (head, trailer): ([usize; 2], _) =
        unsafe { (block.cast().read(), word(block, usable - WORD).read()) };
    if (head[0] ^ key(block)) | (head[1] ^ key(block)) | (trailer ^ key(block) ^ FREE) != 0 {
        Fault::WriteAfterFree.stop(block.addr().get());
    }
}

/// Stamps every block of a new slab.
///
/// # Safety
/// `chunk` is an unused slab of this `geometry`, whose blocks are padded.
pub(crate) unsafe fn stamp_slab(chunk: Chunk, geometry: &Geometry) {
    let size = geometry.block as usize;
    for offset in (geometry.first as usize..geometry.bytes as usize).step_by(size) {
        // SAFETY: the block is within the slab.
        unsafe { stamp_free(chunk.start().add(offset), size) };
    }
}
