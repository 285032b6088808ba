//! Short cuts for cached blocks while `TAPMALLOC_CHECK` is the only instrument. They keep checking
//! as cheap as glibc's ordinary calls; the general path names whatever fault they meet.

use super::general;
use crate::chunk::{Chunk, HEADER};
use crate::heap::base::{FreedBy, Request, Tag, UNSIZED, canary};
use crate::heap::front::route;
use crate::heap::tcache::refill;
use crate::heap::vm::page_map;
use crate::slab::class::SMALL_LIMIT;
use crate::slab::{Block, SizeClass};
use crate::thread::{TagLookup, with_gate};

#[inline(never)]
pub(crate) extern "C" fn allocate(size: usize) -> Option<Block> {
    let cached = with_gate(|gate| {
        let padded = (size <= SMALL_LIMIT - canary::PADDING).then(|| canary::padded(size))?;
        let class = SizeClass::small(padded)?;
        let block = gate.unclaimed()?.bin(class).pop()?;
        // SAFETY: no class lends to another while checking, so this is the block's size.
        unsafe {
            canary::verify_free(block, class.small_size());
            canary::arm(block, class.small_size(), size);
        }
        Some(block)
    });
    cached.or_else(|| allocate_medium(size))
}

#[inline(never)]
extern "C" fn allocate_medium(size: usize) -> Option<Block> {
    let class = SizeClass::medium(canary::padded(size));
    let Some(block) = with_gate(|gate| refill::pop_medium(&*gate.unclaimed()?, class?)) else {
        return general::allocate(size, HEADER, false);
    };
    // SAFETY: a medium block is that of a chunk, which holds the padded size.
    unsafe {
        let usable = Chunk::of_block(block).usable();
        canary::verify_free(block, usable);
        canary::arm(block, usable, size);
    }
    Some(block)
}

#[inline(never)]
pub(crate) extern "C" fn allocate_zeroed(size: usize) -> Option<Block> {
    // SAFETY: the block was just allocated, with that many bytes.
    allocate(size).inspect(|block| unsafe { block.write_bytes(0, size) })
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
        if let Some(cache) = lookup.unclaimed()
            && let Some(class) = Tag::of_lookup(lookup).small_class()
            && let Some(size) = canary::live_size(block, class.small_size())
            && (claimed == UNSIZED || claimed == size)
        {
            canary::stamp_free(block, class.small_size());
            return route::keep(block, cache.bin(class));
        }
        general::free(block, claimed);
    }
}

/// Moves a small block that has outgrown its class.
///
/// # Safety
/// `block` is live, only the result is used if there is one, and checking is on.
#[inline(never)]
pub(crate) unsafe fn reallocate(
    block: Block,
    request: Request,
    freed_by: FreedBy,
) -> Option<Block> {
    // SAFETY: the marks are read as in `free`. The new block is larger, and the old is freed last.
    unsafe {
        if let Some(class) = page_map::tag(block.addr().get()).small_class()
            && request.align <= HEADER
            && (class.small_size()..=SMALL_LIMIT).contains(&request.size)
            && let Some(old_size) = canary::live_size(block, class.small_size())
        {
            let new = allocate(request.size)?;
            new.copy_from_nonoverlapping(block, old_size);
            general::free(block, UNSIZED);
            return Some(new);
        }
        general::reallocate(block, request, freed_by)
    }
}
