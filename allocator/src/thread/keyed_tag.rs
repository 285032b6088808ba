//! How one `or` and one comparison tell `free` that a block is small, which cache bin it is for,
//! that the thread may keep it, and that the thread's gate is open.
//!
//! `free` ors the block's page-map tag with the thread's *key*:
//!
//! ```text
//!   tag of a slab      | colour : 7 | class : 9 |   the class field is higher than in any other tag
//!   key, gate open     | 3 bits set |         0 |   the bits that the thread's own colour lacks
//!   key, gate closed   negative
//! ```
//!
//! The block takes the fast path if the colour field then has all ones. Most slabs have that colour
//! to begin with. Slabs of tiny classes have their arena's, which has four bits set, so only that
//! arena's key completes it.
//!
//! There are 35 colours. Arenas that share one may share cache lines, which is slower but not wrong.

use crate::slab::SizeClass;
use crate::slab::class::STEP;

/// *Tiny* blocks, of up to two cache lines, go back to their arena. If the thread that frees one
/// reused it, two threads would go on writing to the same lines. Larger ones share few lines.
pub(super) const TINY_END: usize = 128 / STEP + 1;

/// A tag counts classes in steps of this, so that eight times it is the offset of a bin.
pub(super) const STRIDE: usize = 4;

const ANY_COLOUR: u16 = !0 << KeyedTag::KIND_BITS;

static_assertions::const_assert_eq!(KeyedTag::SMALL_BIT, 1 << (KeyedTag::KIND_BITS - 1));

static COLOURS: [u8; 35] = {
    let (mut colours, mut count, mut bits) = ([0; 35], 0, 0_u8);
    while count < colours.len() {
        bits += 1;
        if bits.count_ones() == 4 {
            colours[count] = bits;
            count += 1;
        }
    }
    colours
};

fn colour(arena: u8) -> u16 {
    u16::from(COLOURS[usize::from(arena) % COLOURS.len()]) << KeyedTag::KIND_BITS
}

/// A page-map tag combined with a thread's key. The upper half is 0.
#[derive(Clone, Copy)]
#[repr(transparent)]
pub(crate) struct KeyedTag(pub(super) usize);

impl KeyedTag {
    pub(crate) const KIND_BITS: u32 = 9;
    /// The kind that class 0 would have. Those above are slabs.
    pub(crate) const SLABS: u16 = (1 << Self::KIND_BITS) - (SizeClass::SMALL_END * STRIDE) as u16;
    /// Set in the tags of small classes, and in no other.
    pub(super) const SMALL_BIT: u16 = Self::SLABS + STRIDE as u16;
    /// The least keyed tag of a block that the thread keeps in its own bins.
    pub(super) const OWN: usize = (ANY_COLOUR + Self::SLABS) as usize;
    pub(super) const CLOSED_KEY: u32 = 1 << 31;

    /// The tag of a slab.
    #[inline]
    pub(crate) fn of_slab(arena: u8, class: SizeClass) -> u16 {
        let colour = if class.index() < TINY_END {
            colour(arena)
        } else {
            ANY_COLOUR
        };
        colour | (Self::SLABS + (class.index() * STRIDE) as u16)
    }

    /// The key of a thread that allocates from `arena`.
    pub(super) fn key(arena: u8) -> u16 {
        ANY_COLOUR & !colour(arena)
    }

    /// The class in `tag`, if it is that of a slab.
    #[inline(always)]
    pub(crate) fn class_of(tag: u16) -> Option<SizeClass> {
        let kind = usize::from(tag & !ANY_COLOUR);
        let index = kind.checked_sub(usize::from(Self::SLABS) + STRIDE)? / STRIDE;
        Some(SizeClass::nth_small(index))
    }

    /// The tag, with the key's bits set.
    #[inline(always)]
    pub(super) fn bits(self) -> u16 {
        self.0 as u16
    }

    #[inline(always)]
    pub(super) fn is_open(self) -> bool {
        self.0 as i32 >= 0
    }

    #[inline(always)]
    pub(super) fn is_own(self) -> bool {
        self.0 as i32 >= Self::OWN as i32
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_thread_keeps_all_small_blocks_but_the_tiny_ones_of_other_arenas() {
        for class in SizeClass::all().filter(|class| class.is_small()) {
            for (home, thread) in (0..35).flat_map(|home| (0..35).map(move |other| (home, other))) {
                let tag = KeyedTag::of_slab(home, class);
                let keyed = KeyedTag(usize::from(tag | KeyedTag::key(thread)));
                assert_eq!(keyed.is_own(), home == thread || class.size() > 128);
                assert_eq!(KeyedTag::class_of(keyed.bits()), Some(class));
                assert!(!KeyedTag(usize::from(tag) | KeyedTag::CLOSED_KEY as usize).is_own());
            }
        }
    }
}
