//! What the page map says of a granule, in 16 bits.
//!
//! ```text
//!   0                                          not ours
//!   | colour : 7 | 252 + class * 4      : 9 |  part of a slab of a small class
//!   | arena  : 7 | 2 + aligned class    : 9 |  part of a slab of an aligned class
//!   | as those   | 136 + slab index     : 9 |  either of those, *marked*: it holds a sampled block
//!   | arena  : 7 | 1                    : 9 |  other chunks
//!   | offset : 7 | 128 + more of offset : 9 |  a direct map's block starts 16 * offset bytes in
//! ```
//!
//! The first slab form is the one that a thread's gate decodes; see `thread::KeyedTag`. No fast path
//! knows a marked tag, so the frees in its granule take the slow one.

use core::sync::atomic::{AtomicU16, Ordering::Relaxed};

use crate::slab::SizeClass;
use crate::slab::class::GRANULE;
use crate::thread::{KeyedTag, TagLookup};

/// The most arenas that tags can tell apart.
pub(crate) const MOST_ARENAS: usize = 128;

const CHUNKS: u16 = 1;
const ALIGNED: u16 = 2;
const DIRECT: u16 = 128;
const MARKED: u16 = 136;
/// The bits of a direct map's offset that are in the kind.
const LOW_OFFSET: u16 = 7;

static_assertions::const_assert!(DIRECT + LOW_OFFSET < MARKED);
static_assertions::const_assert!(MARKED + (SizeClass::SLAB_END as u16) <= KeyedTag::SLABS);
static_assertions::const_assert_eq!(MOST_ARENAS << KeyedTag::KIND_BITS, 1 << 16);
static_assertions::const_assert_eq!(GRANULE / 16, MOST_ARENAS * (LOW_OFFSET as usize + 1));

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(transparent)]
pub(crate) struct Tag(u16);

impl Tag {
    pub(crate) const NONE: Self = Self(0);

    #[inline(always)]
    pub(crate) fn slab(arena: u8, class: SizeClass) -> Self {
        debug_assert!(!class.is_medium());
        match class.index().checked_sub(SizeClass::MEDIUM_END) {
            Some(nth) => Self(u16::from(arena) << KeyedTag::KIND_BITS | (ALIGNED + nth as u16)),
            None => Self(KeyedTag::of_slab(arena, class)),
        }
    }

    #[inline(always)]
    pub(crate) fn chunks(arena: u8) -> Self {
        Self(u16::from(arena) << KeyedTag::KIND_BITS | CHUNKS)
    }

    /// For the granule of `block`. No two direct maps have their blocks in one granule.
    #[inline(always)]
    pub(crate) fn direct(block: usize) -> Self {
        let offset = (block % GRANULE / 16) as u16;
        Self((offset / (LOW_OFFSET + 1)) << KeyedTag::KIND_BITS | DIRECT | offset & LOW_OFFSET)
    }

    /// The tag that was looked up. If the gate was open, only its class and `is_chunks` hold.
    #[inline(always)]
    pub(crate) fn of_lookup(lookup: TagLookup<'_>) -> Self {
        Self(lookup.bits())
    }

    #[inline(always)]
    pub(crate) fn load(cell: &AtomicU16) -> Self {
        Self(cell.load(Relaxed))
    }

    /// Replaces the tag in `cell` in one step, so that no store of its owner's is undone.
    pub(crate) fn update(cell: &AtomicU16, change: fn(Self) -> Self) {
        let changed = |bits| Some(change(Self(bits)).0).filter(|&new| new != bits);
        _ = cell.fetch_update(Relaxed, Relaxed, changed);
    }

    #[inline(always)]
    pub(crate) fn bits(self) -> u16 {
        self.0
    }

    #[inline(always)]
    fn kind(self) -> u16 {
        self.0 & ((1 << KeyedTag::KIND_BITS) - 1)
    }

    /// Where in its granule the block of a direct map starts.
    #[inline(always)]
    pub(crate) fn direct_offset(self) -> Option<usize> {
        let offset = (self.0 >> KeyedTag::KIND_BITS) * (LOW_OFFSET + 1) + (self.0 & LOW_OFFSET);
        (self.kind() & !LOW_OFFSET == DIRECT).then_some(usize::from(offset) * 16)
    }

    /// True if this is the tag of `address`, and the block of a direct map starts there.
    #[inline(always)]
    pub(crate) fn is_direct_at(self, address: usize) -> bool {
        self.direct_offset() == Some(address % GRANULE)
    }

    /// The arena, if the granule holds chunks other than slabs.
    #[inline(always)]
    pub(crate) fn arena(self) -> Option<u8> {
        self.is_chunks()
            .then_some((self.0 >> KeyedTag::KIND_BITS) as u8)
    }

    /// The class of a slab's granule.
    #[inline(always)]
    pub(crate) fn class(self) -> Option<SizeClass> {
        (self.small_class().or_else(|| self.aligned_class())).or_else(|| self.marked_class())
    }

    #[inline(always)]
    pub(crate) fn aligned_class(self) -> Option<SizeClass> {
        SizeClass::nth_aligned(self.kind().wrapping_sub(ALIGNED).into())
    }

    #[inline(always)]
    pub(crate) fn marked_class(self) -> Option<SizeClass> {
        SizeClass::from_slab_index(self.kind().wrapping_sub(MARKED).into())
    }

    /// The same with a mark, if it is a slab's.
    pub(crate) fn marked(self) -> Self {
        let marked = |class: SizeClass| self.with_kind(MARKED + class.slab_index() as u16);
        self.class().map_or(self, marked)
    }

    /// The same without a mark.
    #[inline(always)]
    pub(crate) fn unmarked(self) -> Self {
        let unmarked = |class| self.with_kind(Self::slab(0, class).kind());
        self.marked_class().map_or(self, unmarked)
    }

    #[inline(always)]
    fn with_kind(self, kind: u16) -> Self {
        Self(self.0 - self.kind() + kind)
    }

    #[inline(always)]
    pub(crate) fn small_class(self) -> Option<SizeClass> {
        KeyedTag::class_of(self.0)
    }

    #[inline(always)]
    pub(crate) fn is_chunks(self) -> bool {
        self.kind() == CHUNKS
    }
}

/// What the descriptor of a slab of `class` in `arena` has for its owner. Never 0.
#[inline(always)]
pub(crate) fn slab_owner(arena: u8, class: SizeClass) -> u16 {
    u16::from_le_bytes([class.index() as u8, arena])
}

/// The arena in a [`slab_owner`].
#[inline(always)]
pub(crate) fn owning_arena(owner: u16) -> u8 {
    owner.to_le_bytes()[1]
}
