//! Size classes: small ones, served from slabs, and medium ones, which are chunks.

use crate::chunk::{ChunkLayout, HEADER};

/// Slabs are made of, and aligned to, this many bytes. The page map has an entry for each.
pub(crate) const GRANULE: usize = 16 << 10;
/// Small classes are this far apart.
pub(crate) const STEP: usize = 16;
/// The largest small size.
pub(crate) const SMALL_LIMIT: usize = 1024;
/// The largest size that has a class.
pub(crate) const CLASS_LIMIT: usize = 64 << 10;

/// The most blocks that a slab has.
pub(super) const MOST_BLOCKS: usize = 1024;

const SMALL_CLASSES: usize = SMALL_LIMIT / STEP;
/// Medium classes cut each doubling into `1 << STEP_BITS`.
const STEP_BITS: u32 = 3;

/// A class of block sizes. There is no class 0, so that a small size's index is a plain shift.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(transparent)]
pub(crate) struct SizeClass(usize);

impl SizeClass {
    /// One more than the index of the last small class.
    pub(crate) const SMALL_END: usize = SMALL_CLASSES + 1;
    /// One more than the index of the last class.
    pub(crate) const END: usize =
        Self::SMALL_END + (((CLASS_LIMIT / SMALL_LIMIT).ilog2() as usize) << STEP_BITS);

    /// The least class that holds `size` bytes, if any does.
    #[inline]
    pub(crate) const fn of(size: usize) -> Option<Self> {
        match size {
            0..=SMALL_LIMIT => Self::small(size),
            _ => Self::medium(size),
        }
    }

    /// The class of `size`, if that is small.
    #[inline(always)]
    pub(crate) const fn small(size: usize) -> Option<Self> {
        match size {
            0 => Some(Self(1)),
            1..=SMALL_LIMIT => Some(Self((size - 1) / STEP + 1)),
            _ => None,
        }
    }

    /// The class of `size`, if that is medium.
    #[inline(always)]
    pub(crate) const fn medium(size: usize) -> Option<Self> {
        let past_small = size.wrapping_sub(SMALL_LIMIT + 1);
        if past_small >= CLASS_LIMIT - SMALL_LIMIT {
            return None;
        }
        let index = MEDIUM[(past_small + SMALL_LIMIT) / MEDIUM_STEP] as usize;
        // SAFETY: the table holds medium classes only.
        unsafe { core::hint::assert_unchecked(index >= Self::SMALL_END) };
        Some(Self(index))
    }

    /// The small class that has `count` others below it.
    #[inline(always)]
    pub(crate) fn nth_small(count: usize) -> Self {
        Self(count % SMALL_CLASSES + 1)
    }

    /// The medium class that has `count` others below it, if there is one.
    #[inline(always)]
    pub(crate) fn nth_medium(count: usize) -> Option<Self> {
        (count < Self::END - Self::SMALL_END).then(|| Self(Self::SMALL_END + count))
    }

    /// The class with this index, if there is one.
    #[inline(always)]
    pub(crate) fn from_index(index: usize) -> Option<Self> {
        (1..Self::END).contains(&index).then_some(Self(index))
    }

    pub(crate) fn all() -> impl Iterator<Item = Self> {
        (1..Self::END).map(Self)
    }

    #[inline(always)]
    pub(crate) const fn index(self) -> usize {
        // SAFETY: every constructor keeps within the classes.
        unsafe { core::hint::assert_unchecked(self.0 < Self::END) };
        self.0
    }

    #[inline(always)]
    pub(crate) const fn is_small(self) -> bool {
        self.index() < Self::SMALL_END
    }

    /// The bytes that a block of this class holds.
    #[inline(always)]
    pub(crate) fn size(self) -> usize {
        SIZES[self.index()] as usize
    }

    /// [`size`](Self::size), without a table, for a class that is small.
    #[inline(always)]
    pub(crate) fn small_size(self) -> usize {
        debug_assert!(self.is_small());
        self.index() * STEP
    }

    /// True if a block of this class will do where one of `other` is wanted: it is that class, or
    /// a small one up to twice as large and at least as well aligned.
    #[inline]
    pub(crate) fn stands_in_for(self, other: Self) -> bool {
        let (mine, theirs) = (self.index(), other.index());
        let is_near = self.is_small() && (theirs..=theirs * 2).contains(&mine);
        mine == theirs || is_near && mine.trailing_zeros() >= theirs.trailing_zeros()
    }

    /// How slabs of this small class are cut.
    #[inline]
    pub(crate) fn geometry(self) -> &'static Geometry {
        &GEOMETRIES[self.index().min(SMALL_CLASSES)]
    }
}

/// Every medium class is a multiple of this.
const MEDIUM_STEP: usize = SMALL_LIMIT >> STEP_BITS;

/// The medium class for each step of size.
static MEDIUM: [u8; CLASS_LIMIT / MEDIUM_STEP] = {
    let mut classes = [SizeClass::SMALL_END as u8; CLASS_LIMIT / MEDIUM_STEP];
    let mut step: usize = 1 << STEP_BITS;
    while step < classes.len() {
        let doublings = (step.ilog2() - STEP_BITS) as usize;
        let within = (step >> doublings) - (1 << STEP_BITS);
        classes[step] += ((doublings << STEP_BITS) + within) as u8;
        step += 1;
    }
    classes
};

static SIZES: [u32; SizeClass::END] = {
    let mut sizes = [0; SizeClass::END];
    let mut size = STEP;
    while let Some(class) = SizeClass::of(size) {
        sizes[class.index()] = size as u32;
        size += STEP;
    }
    sizes
};

/// How a slab is cut. Its blocks end where it ends, so that each is aligned to the largest power
/// of two that divides its size; the slack is at the head, with the chunk's header.
#[derive(Clone, Copy)]
pub(crate) struct Geometry {
    /// The slab's size and alignment.
    pub(crate) bytes: u32,
    /// The inverse of the odd part of `block`, modulo 2^64.
    inverse: usize,
    pub(crate) block: u16,
    /// The offset of the first block.
    pub(crate) first: u16,
    pub(crate) capacity: u16,
    /// The trailing zeros of `block`.
    shift: u16,
}

impl Geometry {
    /// The least slab that wastes no more than a thirtieth of itself.
    const fn for_block(block: usize) -> Self {
        let mut bytes = GRANULE;
        let capacity = loop {
            let capacity = (bytes - HEADER) / block;
            if (bytes - capacity * block) * 30 <= bytes {
                break capacity;
            }
            bytes *= 2;
        };
        assert!(bytes <= 2 * GRANULE && capacity <= MOST_BLOCKS);
        // Newton's iteration doubles the number of correct bits each time.
        let odd = block >> block.trailing_zeros();
        let mut inverse = odd;
        while odd.wrapping_mul(inverse) != 1 {
            inverse = inverse.wrapping_mul(2_usize.wrapping_sub(odd.wrapping_mul(inverse)));
        }
        Self {
            bytes: bytes as u32,
            inverse,
            block: block as u16,
            first: (bytes - capacity * block) as u16,
            capacity: capacity as u16,
            shift: block.trailing_zeros() as u16,
        }
    }

    /// The chunk that such a slab takes.
    #[inline]
    pub(crate) fn tile(&self) -> ChunkLayout {
        ChunkLayout::tile(self.bytes.trailing_zeros())
    }

    /// Which block of its slab starts at `address`, if one does.
    #[inline(always)]
    pub(crate) fn index_at(&self, address: usize) -> Option<usize> {
        let offset = address & (self.bytes as usize - 1);
        self.index_past_first(offset.wrapping_sub(self.first.into()))
    }

    /// Which block of a slab starts `offset` bytes after its first, if one does.
    #[inline(always)]
    pub(super) fn index_past_first(&self, offset: usize) -> Option<usize> {
        // This is the quotient if the division is exact, and far out of range if it is not.
        let index = (offset.wrapping_mul(self.inverse)).rotate_right(self.shift.into());
        // SAFETY: `for_block` asserts it.
        unsafe { core::hint::assert_unchecked(usize::from(self.capacity) <= MOST_BLOCKS) };
        (index < self.capacity.into()).then_some(index)
    }
}

static GEOMETRIES: [Geometry; SizeClass::SMALL_END] = {
    let mut geometries = [Geometry::for_block(STEP); SizeClass::SMALL_END];
    let mut index = 1;
    while index < SizeClass::SMALL_END {
        geometries[index] = Geometry::for_block(index * STEP);
        index += 1;
    }
    geometries
};
