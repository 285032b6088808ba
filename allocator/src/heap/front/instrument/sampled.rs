//! Short cuts while the only subscriber to blocks is a recorder that samples. It wants one block in
//! thousands; the others raise no event, and small ones go straight to and from the thread's cache.

use super::events::{skips_free, unless_sampled};
use super::general;
use crate::chunk::HEADER;
use crate::heap::base::{FreedBy, Request, Tag, UNSIZED};
use crate::heap::front::{resize, route};
use crate::heap::vm::page_map;
use crate::slab::{Block, SizeClass};
use crate::thread::{TagLookup, with_gate};

#[inline(never)]
pub(crate) extern "C" fn allocate(size: usize) -> Option<Block> {
    let cached = with_gate(|gate| {
        let (cache, class) = (gate.unclaimed()?, SizeClass::small(size)?);
        unless_sampled(size, || cache.bin(class).pop())
    });
    cached.or_else(|| general::allocate(size, HEADER, false))
}

/// # Safety
/// `block` is live and not used again, and `lookup` is its own.
#[inline(never)]
pub(crate) unsafe extern "C" fn free(block: Block, lookup: TagLookup<'_>) {
    // SAFETY: the block is given up, and the bin is the one for its tag.
    unsafe {
        match lookup.as_if_open().and_then(TagLookup::own_bin) {
            Some(bin) if skips_free(block.addr().get()) && bin.push(block) => {}
            _ => general::free(block, UNSIZED),
        }
    }
}

/// # Safety
/// `block` is live, and only the result is used if there is one.
#[inline(never)]
pub(crate) unsafe fn reallocate(
    block: Block,
    request: Request,
    freed_by: FreedBy,
) -> Option<Block> {
    let cached = with_gate(|gate| {
        let lookup = page_map::look_up(block.addr().get(), gate)?.as_if_open()?;
        let (bin, class) = (lookup.own_bin()?, Tag::of_lookup(lookup).small_class()?);
        if request.align > HEADER || bin.has_on_top(block) || !skips_free(block.addr().get()) {
            return None;
        }
        let new = unless_sampled(request.size, || {
            if resize::small_stays(class, request, freed_by) {
                return Some(block);
            }
            let ample = resize::small_successor(class, request.size, freed_by);
            lookup.unclaimed()?.bin(SizeClass::small(ample)?).pop()
        })?;
        let bytes = class.small_size().min(request.size);
        // SAFETY: both blocks hold these bytes, and the caller gives the old one up.
        (new != block).then(|| unsafe { route::copy_and_keep(new, block, bytes, &bin) });
        Some(new)
    });
    // SAFETY: the block is still live if the short cut gave nothing.
    cached.or_else(|| unsafe { general::reallocate(block, request, freed_by) })
}
