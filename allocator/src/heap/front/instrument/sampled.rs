//! Short cuts while sampling is the only instrument, for the calls that a counting gate turns away and
//! that concern no sample.

use super::general;
use crate::chunk::HEADER;
use crate::heap::base::{FreedBy, Request, Tag};
use crate::heap::front::{resize, route};
use crate::heap::sampler;
use crate::heap::tcache::refill;
use crate::heap::vm::page_map;
use crate::slab::{Block, SizeClass};
use crate::thread::{Cache, TagLookup, with_gate};

#[inline(never)]
pub(crate) extern "C" fn allocate(size: usize, align: usize, zeroed: bool) -> Option<Block> {
    let cached = with_gate(|gate| {
        let (cache, request) = (gate.unclaimed()?, Request::new(size, align, zeroed));
        let class = request.class().filter(|_| !cache.is_on_detour())?;
        let block = sampler::unless_picked(&cache, size, || match class.is_medium() {
            true => refill::pop_medium(&cache, class),
            false => cache.bin(class).pop(),
        })?;
        // SAFETY: the block was just allocated, in the request's class.
        Some(unsafe { route::zero_if_asked(block, request) })
    });
    cached.or_else(|| general::allocate(size, align, zeroed))
}

/// Keeps a block that only shares a marked granule with a sample. False if it is no such block, or if
/// its bin refuses it.
///
/// # Safety
/// `block` is live and no sample, `lookup` is its own, and it is not used again if this returns true.
#[inline(always)]
pub(crate) unsafe fn keep_neighbour(block: Block, lookup: TagLookup<'_>) -> bool {
    let tag = Tag::of_lookup(lookup);
    let (Some(cache), Some(class)) = (lookup.open(), tag.marked_class()) else {
        return false;
    };
    // SAFETY: the block is given up, and the bin is the one for its slab.
    unsafe { (cache.bin_for_slab(class, tag.unmarked().bits())).push(block) }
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
        // A sample's granule is marked, so it has no own bin.
        let lookup = page_map::look_up(block.addr().get(), gate)?;
        let (bin, class) = (lookup.own_bin()?, Tag::of_lookup(lookup).small_class()?);
        let cache = lookup.open()?;
        if request.align > HEADER || bin.has_on_top(block) {
            return None;
        }
        let new = sampler::unless_picked(&cache, request.size, || {
            if resize::small_stays(class, request, freed_by) {
                return Some(block);
            }
            let ample = resize::small_successor(class, request.size, freed_by);
            cache.bin(SizeClass::small(ample)?).pop()
        })?;
        let bytes = class.small_size().min(request.size);
        // SAFETY: both blocks hold these bytes, and the caller gives the old one up.
        (new != block).then(|| unsafe { route::copy_and_keep(new, block, bytes, &bin) });
        Some(new)
    });
    if cached.is_some() {
        return cached;
    }
    let passes = |cache: &Cache| sampler::unless_picked(cache, request.size, || Some(()));
    let is_plain = !sampler::may_have(block) && with_gate(|gate| passes(gate.cache()?)).is_some();
    // SAFETY: the block is still live, since the short cut gave nothing.
    unsafe {
        match is_plain {
            true => resize::reallocate(block, request, freed_by),
            false => general::reallocate(block, request, freed_by),
        }
    }
}
