//! Size classes. Small ones are served from slabs, and medium ones are chunks. *Aligned* ones are for
//! blocks aligned to 2 KiB or more; they have slabs too, since a header would cost each a page.

use crate::chunk::{ChunkLayout, HEADER};

/// Slabs are made of, and aligned to, this many bytes. The page map has an entry for each.
pub(crate) const GRANULE: usize = 16 << 10;
/// Small classes are this far apart.
pub(crate) const STEP: usize = 16;
/// The largest small size.
pub(crate) const SMALL_LIMIT: usize = 1024;
/// The largest size that has a class.
pub(crate) const CLASS_LIMIT: usize = 64 << 10;

/// The least alignment that has aligned classes.
pub(crate) const ALIGNED_FROM: usize = 2 << 10;
/// The most blocks that a slab has.
pub(super) const MOST_BLOCKS: usize = 1024;

/// One for each medium class that is a multiple of [`ALIGNED_FROM`].
const ALIGNED_CLASSES: usize = 24;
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
    /// One more than the index of the last medium class.
    pub(crate) const MEDIUM_END: usize =
        Self::SMALL_END + (((CLASS_LIMIT / SMALL_LIMIT).ilog2() as usize) << STEP_BITS);
    /// One more than the index of the last class.
    pub(crate) const END: usize = Self::MEDIUM_END + ALIGNED_CLASSES;
    /// One more than the last [`slab_index`](Self::slab_index).
    pub(crate) const SLAB_END: usize = Self::SMALL_END + ALIGNED_CLASSES;

    /// The least small or medium class that holds `size` bytes, if any does.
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
        unsafe { core::hint::assert_unchecked(Self(index).is_medium()) };
        Some(Self(index))
    }

    /// The aligned class of `size`, if there is one. Its blocks are aligned as far as `size` is.
    #[inline]
    pub(crate) const fn aligned(size: usize) -> Option<Self> {
        if !size.is_multiple_of(ALIGNED_FROM) {
            return None;
        }
        // They are 2 KiB apart up to 32 KiB, and twice that from there on.
        match size / ALIGNED_FROM {
            0 => None,
            steps @ ..=16 => Self::nth_aligned(steps - 1),
            steps => Self::nth_aligned(7 + steps.div_ceil(2)),
        }
    }

    /// The aligned class that has `count` others below it, if there is one.
    #[inline(always)]
    pub(crate) const fn nth_aligned(count: usize) -> Option<Self> {
        match count {
            ..ALIGNED_CLASSES => Some(Self(Self::MEDIUM_END + count)),
            _ => None,
        }
    }

    /// The small class that has `count` others below it.
    #[inline(always)]
    pub(crate) fn nth_small(count: usize) -> Self {
        Self(count % SMALL_CLASSES + 1)
    }

    /// The medium class that has `count` others below it, if there is one.
    #[inline(always)]
    pub(crate) fn nth_medium(count: usize) -> Option<Self> {
        (count < Self::MEDIUM_END - Self::SMALL_END).then(|| Self(Self::SMALL_END + count))
    }

    /// The class with this index, if there is one.
    #[inline(always)]
    pub(crate) const fn from_index(index: usize) -> Option<Self> {
        match index {
            1..Self::END => Some(Self(index)),
            _ => None,
        }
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

    #[inline(always)]
    pub(crate) const fn is_medium(self) -> bool {
        self.0.wrapping_sub(Self::SMALL_END) < Self::MEDIUM_END - Self::SMALL_END
    }

    /// Its place among the classes that have slabs. A medium class gives that of some other.
    #[inline(always)]
    pub(crate) const fn slab_index(self) -> usize {
        match self.index() {
            index @ ..Self::SMALL_END => index,
            index => index.saturating_sub(Self::MEDIUM_END) + Self::SMALL_END,
        }
    }

    /// The class that has this [`slab_index`](Self::slab_index), if there is one.
    #[inline(always)]
    pub(crate) fn from_slab_index(index: usize) -> Option<Self> {
        match index {
            1..Self::SMALL_END => Some(Self(index)),
            _ => Self::nth_aligned(index.wrapping_sub(Self::SMALL_END)),
        }
    }

    /// The bytes that a block of this class holds.
    #[inline(always)]
    pub(crate) const fn size(self) -> usize {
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

    /// The larger classes that [stand in](Self::stands_in_for) for this small one, nearest first.
    #[inline]
    pub(crate) fn stand_ins(self) -> impl Iterator<Item = Self> {
        let step = 1 << self.index().trailing_zeros();
        (self.index() + step..=(self.index() * 2).min(SMALL_CLASSES))
            .step_by(step)
            .map(Self)
    }

    /// How slabs of this class, which is not medium, are cut.
    #[inline]
    pub(crate) const fn geometry(self) -> &'static Geometry {
        &GEOMETRIES[self.slab_index()]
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
        if let Some(aligned) = SizeClass::aligned(size) {
            sizes[aligned.index()] = size as u32;
        }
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
    pub(crate) block: u32,
    /// The offset of the first block.
    pub(crate) first: u32,
    pub(crate) capacity: u16,
    /// A slab with this many free blocks is *sparse*: it may well have pages with none in use.
    pub(super) sparse_from: u16,
    /// For each state of a slab, the free blocks at which a free must look at that state.
    pub(super) changes_at: [u16; 5],
    /// The trailing zeros of `block`.
    shift: u16,
}

impl Geometry {
    /// The least slab that wastes no more than a thirtieth of itself. Slabs of blocks above 8 KiB are
    /// never prefaulted, so of their slack only the header's page costs anything.
    const fn for_block(block: usize) -> Self {
        let mut bytes = if block <= SMALL_LIMIT {
            GRANULE
        } else {
            8 * GRANULE
        };
        let capacity = loop {
            let capacity = (bytes - HEADER) / block;
            let (slack, is_large) = (bytes - capacity * block, block > 8 << 10);
            if slack * 30 <= bytes || is_large && capacity >= 7 {
                break capacity;
            }
            bytes *= 2;
        };
        assert!(bytes <= 32 * GRANULE && capacity <= MOST_BLOCKS);
        // Newton's iteration doubles the number of correct bits each time.
        let odd = block >> block.trailing_zeros();
        let mut inverse = odd;
        while odd.wrapping_mul(inverse) != 1 {
            inverse = inverse.wrapping_mul(2_usize.wrapping_sub(odd.wrapping_mul(inverse)));
        }
        let sparse_from = capacity.div_ceil(if block <= SMALL_LIMIT { 2 } else { 8 }) as u16;
        Self {
            bytes: bytes as u32,
            inverse,
            block: block as u32,
            first: (bytes - capacity * block) as u32,
            capacity: capacity as u16,
            sparse_from,
            changes_at: [sparse_from, capacity as u16, 0, 0, 0],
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
        self.index_past_first(offset.wrapping_sub(self.first as usize))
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

static GEOMETRIES: [Geometry; SizeClass::SLAB_END] = {
    let mut geometries = [Geometry::for_block(STEP); SizeClass::SLAB_END];
    let mut class = SizeClass(1);
    while class.0 < SizeClass::END {
        if !class.is_medium() {
            geometries[class.slab_index()] = Geometry::for_block(SIZES[class.0] as usize);
        }
        class.0 += 1;
    }
    geometries
};
