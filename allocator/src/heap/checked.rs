//! Short cuts for small blocks while `TAPMALLOC_CHECK` is the only watch.
//!
//! They keep checking cheaper than glibc's ordinary calls. Whatever is not plainly in order is left
//! to the general path in `watch`, which names the fault.

use super::tag::Tag;
use super::{flush, guard, watch};
use crate::slab::class::SMALL_LIMIT;
use crate::slab::{Block, SizeClass};
use crate::thread::{self, Pass};

#[inline(always)]
pub(super) fn allocate(size: usize) -> Option<Block> {
    if size > SMALL_LIMIT - guard::PADDING || !watch::is_only_checking() {
        return None;
    }
    let class = SizeClass::small(guard::padded(size));
    let block = thread::cache()?.bin(class).pop()?;
    // SAFETY: no class lends to another while checking, so this is the block's size.
    unsafe {
        guard::verify_free(block, class.small_size());
        guard::arm(block, class.small_size(), size);
    }
    Some(block)
}

/// Frees `block` to the thread's own bin, whatever its arena. `pass` is from a closed gate.
///
/// # Safety
/// The program has given `block` up.
#[inline(always)]
pub(super) unsafe fn free(block: Block, pass: Pass) -> Option<()> {
    if !watch::is_only_checking() {
        return None;
    }
    let (class, cache) = (Tag::behind(pass.sign).class()?, pass.cache()?);
    // SAFETY: a slab is followed by more of its arena, so the marks can be read from any address
    // in it. They hold only for the start of a live block, which the program has given up.
    unsafe {
        guard::live_size(block, class.small_size())?;
        guard::stamp_free(block, class.small_size());
        flush::keep(block, cache.bin(class));
    }
    Some(())
}
