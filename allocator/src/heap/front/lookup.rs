//! From a pointer to the kind of block that it is, with the checks that are always on.

use super::foreign;
use crate::chunk::{Chunk, HEADER};
use crate::fault::Fault;
use crate::heap::base::{Tag, role};
use crate::heap::direct::Direct;
use crate::heap::guard::{self, Guarded};
use crate::heap::vm::page_map;
use crate::slab::{Block, SizeClass};

/// A block that the program has.
#[derive(Clone, Copy)]
pub(super) enum Located {
    Slab(SizeClass, Tag),
    /// With its class, if it is a medium block.
    Chunk(Chunk, Option<SizeClass>),
    Direct(Direct),
    Guarded(Guarded),
    /// Not this heap's.
    Foreign(Block),
}

impl Located {
    /// Stops the program if `block` is in this heap and plainly no live block. `freed` is the fault
    /// to name for one that has been freed.
    ///
    /// # Safety
    /// If `block` is in this heap, its pages stay mapped while the result is used.
    #[inline(always)]
    pub(super) unsafe fn at(block: Block, freed: Fault) -> Self {
        let (address, tag) = (block.addr().get(), page_map::tag(block.addr().get()));
        if let Some(class) = tag.small_class().or_else(|| tag.aligned_class()) {
            return Self::Slab(class, tag);
        }
        if !tag.is_chunks() {
            if let Some(class) = tag.marked_class() {
                return Self::Slab(class, tag.unmarked());
            }
            // SAFETY: this is the block's tag, and its pages stay mapped.
            return match unsafe { Direct::find(block, tag) } {
                Some(direct) => Self::Direct(direct),
                None => guard::find(block, freed).map_or(Self::Foreign(block), Self::Guarded),
            };
        }
        if !address.is_multiple_of(HEADER) {
            Fault::InteriorPointer.stop(address);
        }
        // SAFETY: the block is aligned and in an arena, whose segments start with a header.
        let chunk = unsafe { Chunk::of_block(block) };
        if !chunk.is_sealed() {
            Fault::DamagedHeader.stop(address);
        }
        let (role, class) = (chunk.role(), role::class(chunk.role()));
        if class.is_none() && !role::is_plain(role) {
            freed.stop(address);
        }
        Self::Chunk(chunk, class)
    }

    /// The bytes of the block that can be written.
    ///
    /// # Safety
    /// The block is live.
    #[inline(always)]
    pub(super) unsafe fn usable(self) -> usize {
        match self {
            Self::Slab(class, _) => class.size(),
            Self::Chunk(chunk, _) => chunk.usable(),
            Self::Direct(direct) => direct.usable(),
            Self::Guarded(guarded) => guarded.usable(),
            // SAFETY: the block is live.
            Self::Foreign(block) => unsafe { foreign::usable_size(block) },
        }
    }
}

/// The chunk and class of `pointer`, if it is a live medium block. [`Located::at`] tells what is
/// wrong with one that is not.
///
/// # Safety
/// As for [`Located::at`], and `tag` is that of the pointer.
#[inline(always)]
pub(super) unsafe fn medium(pointer: *mut u8, tag: Tag) -> Option<(Chunk, SizeClass)> {
    if !tag.is_chunks() || !pointer.addr().is_multiple_of(HEADER) {
        return None;
    }
    // SAFETY: the pointer is aligned and in an arena, whose segments start with a header.
    let chunk = unsafe { Chunk::of_block(Block::new_unchecked(pointer)) };
    let class = role::class(chunk.role())?;
    chunk.is_sealed().then_some((chunk, class))
}

/// The bytes that can be written, if `block` is a live chunk or direct map, with a sound header.
///
/// # Safety
/// As for [`medium`].
#[inline(always)]
pub(super) unsafe fn usable_outside_slabs(block: Block, tag: Tag) -> Option<usize> {
    if !tag.is_chunks() {
        // SAFETY: this is the block's tag, and its pages stay mapped.
        return unsafe { Direct::find(block, tag) }?.checked_usable();
    }
    block.addr().get().is_multiple_of(HEADER).then_some(())?;
    // SAFETY: the block is aligned and in an arena, whose segments start with a header.
    let chunk = unsafe { Chunk::of_block(block) };
    (role::is_live(chunk.role()) && chunk.is_sealed()).then(|| chunk.usable())
}

/// True if `address` is in an arena or among the guarded blocks, or is that of a direct map's block.
/// Any address will do.
pub(crate) fn owns(address: usize) -> bool {
    let tag = page_map::tag(address);
    tag.class().is_some() || tag.is_chunks() || tag.is_direct_at(address) || guard::holds(address)
}
