//! The size and alignment of a chunk that is wanted.

use super::header::{Chunk, HEADER, MINIMUM};

/// `size` bytes of chunk, whose address plus `offset` is a multiple of `align`.
#[derive(Clone, Copy, Debug)]
pub(crate) struct ChunkLayout {
    size: usize,
    align: usize,
    offset: usize,
}

impl ChunkLayout {
    /// The most bytes, with their alignment, that can be asked for.
    pub(crate) const LIMIT: usize = 16 << 30;

    /// For a block of `bytes`, aligned to the power of two `align`. `None` past [`Self::LIMIT`].
    #[inline]
    pub(crate) fn block(bytes: usize, align: usize) -> Option<Self> {
        debug_assert!(align.is_power_of_two());
        (bytes.checked_add(align)? <= Self::LIMIT).then(|| Self {
            size: Chunk::size_for(bytes),
            align,
            offset: HEADER,
        })
    }

    /// For a *tile*: a chunk that, header included, fills an aligned stretch of `1 << order` bytes.
    #[inline]
    pub(crate) fn tile(order: u32) -> Self {
        let size = 1 << order.clamp(MINIMUM.ilog2() + 1, Self::LIMIT.ilog2() - 1);
        Self {
            size,
            align: size,
            offset: 0,
        }
    }

    #[inline]
    pub(crate) fn size(self) -> usize {
        self.size
    }

    /// A free chunk of this size serves the layout wherever it lies.
    #[inline]
    pub(crate) fn worst_case(self) -> usize {
        match self.align {
            ..=HEADER => self.size,
            align => self.size + align + MINIMUM,
        }
    }

    /// How much to skip at the head of `chunk` to start `skipped` bytes in, or just after. That is
    /// enough for a chunk, and a multiple of [`HEADER`].
    #[inline]
    pub(super) fn lead_past(self, chunk: Chunk, skipped: usize) -> usize {
        skipped + ((chunk.address() + skipped + self.offset).wrapping_neg() & (self.align - 1))
    }

    /// How much to skip at the head of `chunk`: nothing, or enough to be a chunk itself.
    #[inline]
    pub(super) fn lead(self, chunk: Chunk) -> usize {
        if self.align <= HEADER {
            return 0;
        }
        let gap = (chunk.address() + self.offset).wrapping_neg() & (self.align - 1);
        if gap == 0 || gap >= MINIMUM {
            gap
        } else {
            gap + self.align
        }
    }
}
