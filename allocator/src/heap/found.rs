//! From a pointer to the kind of block that it is, with the checks that are always on.

use super::direct::Direct;
use super::tag::Tag;
use super::{page_map, role};
use crate::arena::Chunk;
use crate::arena::chunk::HEADER;
use crate::fault::Fault;
use crate::slab::{Block, SizeClass};

/// A block that the program has.
#[derive(Clone, Copy)]
pub(super) enum Found {
    Small(SizeClass, Tag),
    /// With its class, if it is a middle block.
    Chunk(Chunk, Option<SizeClass>),
    Direct(Direct),
}

impl Found {
    /// `None` if `block` is not in this heap. If it is and is plainly no live block, this stops the
    /// program; `freed` is the fault to name for a block that has been freed.
    #[inline(always)]
    pub(super) fn at(block: Block, freed: Fault) -> Option<Self> {
        Self::with_tag(block, page_map::tag(block.addr().get()), freed)
    }

    #[inline(always)]
    pub(super) fn with_tag(block: Block, tag: Tag, freed: Fault) -> Option<Self> {
        if let Some(class) = tag.class() {
            return Some(Self::Small(class, tag));
        }
        if !tag.is_chunks() {
            return Direct::find(block, tag).map(Self::Direct);
        }
        let address = block.addr().get();
        if !address.is_multiple_of(HEADER) {
            Fault::InteriorPointer.stop(address);
        }
        // SAFETY: the block is aligned and in an arena, whose segments start with a header.
        let chunk = unsafe { Chunk::of_block(block) };
        if !chunk.is_sealed() {
            Fault::DamagedHeader.stop(address);
        }
        let role = chunk.role();
        let class = role::class(role);
        if class.is_none() && role != role::PLAIN {
            freed.stop(address);
        }
        Some(Self::Chunk(chunk, class))
    }

    /// The bytes of the block that can be written.
    #[inline(always)]
    pub(super) fn usable(self) -> usize {
        match self {
            Self::Small(class, _) => class.size(),
            Self::Chunk(chunk, _) => chunk.usable(),
            Self::Direct(direct) => direct.usable(),
        }
    }
}

/// The chunk and class of `block`, if it is a live middle block and its granule has `tag`.
/// [`Found::at`] tells what is wrong with one that is not.
#[inline(always)]
pub(super) fn middle(block: Block, tag: Tag) -> Option<(Chunk, SizeClass)> {
    if !tag.is_chunks() || !block.addr().get().is_multiple_of(HEADER) {
        return None;
    }
    // SAFETY: the block is aligned and in an arena, whose segments start with a header.
    let chunk = unsafe { Chunk::of_block(block) };
    let class = role::class(chunk.role())?;
    chunk.is_sealed().then_some((chunk, class))
}
