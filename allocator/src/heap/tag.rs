//! What the page map says of a granule, in 16 bits.
//!
//! ```text
//!   0                                    not ours
//!   | arena + 1 : 7 | class * 4 : 9 |    part of a slab
//!   | arena + 1 : 7 | all ones  : 9 |    other chunks
//!   | all ones  : 6 | offset   : 10 |    the block of a direct map starts 16 * offset bytes in
//! ```

use crate::slab::SizeClass;
use crate::slab::class::GRANULE;
use crate::thread::TAG_STRIDE;

/// The most arenas that tags can tell apart.
pub(super) const MOST_ARENAS: usize = 120;

const CLASS_BITS: u32 = 9;
const CHUNKS: u16 = (1 << CLASS_BITS) - 1;
const DIRECT: u16 = !0 << 10;

static_assertions::const_assert!(SizeClass::SMALL_END * TAG_STRIDE < CHUNKS as usize);
static_assertions::const_assert!((MOST_ARENAS + 1) << CLASS_BITS < DIRECT as usize);
static_assertions::const_assert_eq!(GRANULE / 16, !DIRECT as usize + 1);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(transparent)]
pub(super) struct Tag(pub(super) u16);

impl Tag {
    pub(super) const NONE: Self = Self(0);

    /// What the gates of an arena's threads open with.
    #[inline(always)]
    pub(super) fn key(arena: u8) -> u16 {
        (u16::from(arena) + 1) << CLASS_BITS
    }

    #[inline(always)]
    pub(super) fn slab(arena: u8, class: SizeClass) -> Self {
        Self(Self::key(arena) | (class.index() * TAG_STRIDE) as u16)
    }

    #[inline(always)]
    pub(super) fn chunks(arena: u8) -> Self {
        Self(Self::key(arena) | CHUNKS)
    }

    /// For the granule of `block`. No two direct maps have their blocks in one granule.
    #[inline(always)]
    pub(super) fn direct(block: usize) -> Self {
        Self(DIRECT | (block % GRANULE / 16) as u16)
    }

    /// Where in its granule the block of a direct map starts.
    #[inline(always)]
    pub(super) fn direct_offset(self) -> Option<usize> {
        (self.0 >= DIRECT).then_some(usize::from(self.0 & !DIRECT) * 16)
    }

    /// The arena, unless the granule is in none.
    #[inline(always)]
    pub(super) fn arena(self) -> Option<u8> {
        let arena = (self.0 >> CLASS_BITS).wrapping_sub(1);
        (usize::from(arena) < MOST_ARENAS).then_some(arena as u8)
    }

    /// The class of a slab's granule.
    #[inline(always)]
    pub(super) fn class(self) -> Option<SizeClass> {
        let class = SizeClass::from_index(usize::from(self.0 & CHUNKS) / TAG_STRIDE)?;
        (class.is_small() && self.0 < DIRECT).then_some(class)
    }

    #[inline(always)]
    pub(super) fn is_chunks(self) -> bool {
        self.0 & CHUNKS == CHUNKS && self.0 < DIRECT
    }
}
