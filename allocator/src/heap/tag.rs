//! What the page map says of a granule, in 16 bits.
//!
//! ```text
//!   0                                          not ours
//!   | colour : 7 | 252 + class * 4      : 9 |  part of a slab
//!   | arena  : 7 | 1                    : 9 |  other chunks
//!   | offset : 7 | 128 + more of offset : 9 |  a direct map's block starts 16 * offset bytes in
//! ```
//!
//! The slab form is the one that a thread's gate decodes; see `thread::Sign`.

use crate::slab::SizeClass;
use crate::slab::class::GRANULE;
use crate::thread::Sign;

/// The most arenas that tags can tell apart.
pub(super) const MOST_ARENAS: usize = 128;

const CHUNKS: u16 = 1;
const DIRECT: u16 = 128;
/// The bits of a direct map's offset that are in the kind.
const LOW_OFFSET: u16 = 7;

static_assertions::const_assert!(DIRECT + LOW_OFFSET < Sign::SLABS);
static_assertions::const_assert_eq!(MOST_ARENAS << Sign::KIND_BITS, 1 << 16);
static_assertions::const_assert_eq!(GRANULE / 16, MOST_ARENAS * (LOW_OFFSET as usize + 1));

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(transparent)]
pub(super) struct Tag(pub(super) u16);

impl Tag {
    pub(super) const NONE: Self = Self(0);

    #[inline(always)]
    pub(super) fn slab(arena: u8, class: SizeClass) -> Self {
        Self(Sign::of_slab(arena, class))
    }

    #[inline(always)]
    pub(super) fn chunks(arena: u8) -> Self {
        Self(u16::from(arena) << Sign::KIND_BITS | CHUNKS)
    }

    /// For the granule of `block`. No two direct maps have their blocks in one granule.
    #[inline(always)]
    pub(super) fn direct(block: usize) -> Self {
        let offset = (block % GRANULE / 16) as u16;
        Self((offset / (LOW_OFFSET + 1)) << Sign::KIND_BITS | DIRECT | offset & LOW_OFFSET)
    }

    /// The tag behind `sign`, but for an arena or colour if the gate was open.
    #[inline(always)]
    pub(super) fn behind(sign: Sign) -> Self {
        Self(sign.bits())
    }

    #[inline(always)]
    fn kind(self) -> u16 {
        self.0 & ((1 << Sign::KIND_BITS) - 1)
    }

    /// Where in its granule the block of a direct map starts.
    #[inline(always)]
    pub(super) fn direct_offset(self) -> Option<usize> {
        let offset = (self.0 >> Sign::KIND_BITS) * (LOW_OFFSET + 1) + (self.0 & LOW_OFFSET);
        (self.kind() & !LOW_OFFSET == DIRECT).then_some(usize::from(offset) * 16)
    }

    /// The arena, if the granule holds chunks other than slabs.
    #[inline(always)]
    pub(super) fn arena(self) -> Option<u8> {
        self.is_chunks()
            .then_some((self.0 >> Sign::KIND_BITS) as u8)
    }

    /// The class of a slab's granule.
    #[inline(always)]
    pub(super) fn class(self) -> Option<SizeClass> {
        Sign::class_of(self.0)
    }

    #[inline(always)]
    pub(super) fn is_chunks(self) -> bool {
        self.kind() == CHUNKS
    }
}

/// What the descriptor of a slab of `class` in `arena` has for its owner. Never 0.
#[inline(always)]
pub(super) fn slab_owner(arena: u8, class: SizeClass) -> u16 {
    u16::from_le_bytes([class.index() as u8, arena])
}

/// The arena in a [`slab_owner`].
#[inline(always)]
pub(super) fn owning_arena(owner: u16) -> u8 {
    owner.to_le_bytes()[1]
}
