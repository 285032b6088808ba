//! The slow path of each call. This is the one place where instruments enter: they wrap the same
//! steps that a call otherwise takes directly.

use super::instrument::{checked, general, scrub};
use super::lookup::Located;
use super::{resize, route};
use crate::chunk::HEADER;
use crate::fault::Fault;
use crate::heap::base::{FreedBy, Mode, Request, Tag};
use crate::heap::{init, sampler};
use crate::slab::Block;
use crate::slab::class::SMALL_LIMIT;
use crate::thread::TagLookup;

#[inline(always)]
pub(crate) fn allocate(size: usize, align: usize, zeroed: bool) -> Option<Block> {
    #[inline(never)]
    extern "C" fn plain(size: usize, align: usize, zeroed: bool) -> Option<Block> {
        route::allocate(Request::new(size, align, zeroed)).or_else(route::fail)
    }
    match Mode::or_all_if_asked() {
        Mode::CHECK if align <= HEADER && !zeroed => checked::allocate(size),
        Mode::CHECK if align <= HEADER && size <= SMALL_LIMIT => checked::allocate_zeroed(size),
        Mode::PLAIN => plain(size, align, zeroed),
        Mode::SAMPLING if sampler::passes(size) => plain(size, align, zeroed),
        _ => scrub::allocate(size, align, zeroed),
    }
}

/// Frees a block that the program says has `size` bytes, unless that is `UNSIZED`.
///
/// # Safety
/// `block` is live and not used again, and `lookup` is its own.
#[inline(always)]
pub(super) unsafe fn free(block: Block, lookup: TagLookup<'_>, size: usize) {
    #[inline(never)]
    unsafe extern "C" fn plain(block: Block) {
        // SAFETY: the block is live and given up.
        unsafe {
            let located = Located::at(block, Fault::DoubleFree);
            init::with_cache(|cache| route::free(cache, block, located));
        }
    }
    // SAFETY: the block is live and given up, and each callee is the one for the mode.
    unsafe {
        match Mode::current() {
            Mode::CHECK => checked::free(block, lookup, size),
            Mode::PLAIN => plain(block),
            Mode::SAMPLING if !sampler::may_have(block) => {
                if !keep_neighbour(block, lookup) {
                    plain(block);
                }
            }
            _ => scrub::free(block, size),
        }
    }
}

/// Keeps a block that only shares a marked granule with a sample. False if it is no such block, or if
/// its bin refuses it.
///
/// # Safety
/// `block` is live and no sample, `lookup` is its own, and it is not used again if this returns true.
#[inline(always)]
unsafe fn keep_neighbour(block: Block, lookup: TagLookup<'_>) -> bool {
    let tag = Tag::of_lookup(lookup);
    let (Some(cache), Some(class)) = (lookup.open(), tag.marked_class()) else {
        return false;
    };
    // SAFETY: the block is given up, and the bin is the one for its slab.
    unsafe { (cache.bin_for_slab(class, tag.unmarked().bits())).push(block) }
}

/// # Safety
/// `block` is live and aligned to `align`, and only the result is used if there is one.
#[inline(never)]
pub(super) unsafe extern "C" fn reallocate(
    block: Block,
    size: usize,
    align: usize,
    freed_by: FreedBy,
) -> Option<Block> {
    let request = Request::new(size, align, false);
    // SAFETY: the block is live, and the caller goes on with the result.
    unsafe {
        match Mode::or_all_if_asked() {
            Mode::PLAIN => resize::reallocate(block, request, freed_by),
            Mode::CHECK => checked::reallocate(block, request, freed_by),
            Mode::SAMPLING if !sampler::may_have(block) && sampler::passes(size) => {
                resize::reallocate(block, request, freed_by)
            }
            _ => scrub::reallocate(block, request, freed_by),
        }
    }
    .or_else(route::fail)
}

/// # Safety
/// `block` is live.
#[inline]
pub(crate) unsafe fn usable_size(block: Block) -> usize {
    // SAFETY: the block is live.
    unsafe {
        let located = Located::at(block, Fault::UseOfFreed);
        match Mode::current() {
            Mode::PLAIN => located.usable(),
            mode => general::usable_size(mode, block, located, Fault::UseOfFreed),
        }
    }
}
