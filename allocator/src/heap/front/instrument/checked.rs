//! Short cuts for small blocks while `TAPMALLOC_CHECK` is the only instrument. They keep checking
//! cheaper than glibc's ordinary calls; the general path names whatever fault they meet.

use super::general;
use crate::chunk::HEADER;
use crate::heap::base::{Tag, UNSIZED, canary};
use crate::heap::front::route;
use crate::slab::class::SMALL_LIMIT;
use crate::slab::{Block, SizeClass};
use crate::thread::{TagLookup, with_cache};

#[inline(never)]
pub(crate) extern "C" fn allocate(size: usize) -> Option<Block> {
    let cached = with_cache(|cache| {
        let padded = (size <= SMALL_LIMIT - canary::PADDING).then(|| canary::padded(size))?;
        let class = SizeClass::small(padded)?;
        let block = cache?.bin(class).pop()?;
        // SAFETY: no class lends to another while checking, so this is the block's size.
        unsafe {
            canary::verify_free(block, class.small_size());
            canary::arm(block, class.small_size(), size);
        }
        Some(block)
    });
    cached.or_else(|| general::allocate(size, HEADER, false))
}

/// Frees `block` to the thread's own bin, whatever its arena.
///
/// # Safety
/// `block` is live and not used again, `lookup` is its own, and checking is on.
#[inline(never)]
pub(crate) unsafe extern "C" fn free(block: Block, lookup: TagLookup<'_>, claimed: usize) {
    // SAFETY: a slab is followed by more of its arena, so the marks can be read from any address
    // in it. They hold only for the start of a live block, which the program has given up.
    unsafe {
        if let Some(cache) = lookup.cache()
            && let Some(class) = Tag::of_lookup(lookup).class()
            && let Some(size) = canary::live_size(block, class.small_size())
            && (claimed == UNSIZED || claimed == size)
        {
            canary::stamp_free(block, class.small_size());
            return route::keep(block, cache.bin(class));
        }
        general::free(block, claimed);
    }
}
