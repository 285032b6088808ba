//! What a caller asks for.

use crate::chunk::HEADER;
use crate::slab::SizeClass;
use crate::slab::class::ALIGNED_FROM;

/// Stands for the size of a block when the caller of `free` gave none.
pub(crate) const UNSIZED: usize = usize::MAX;

#[derive(Clone, Copy)]
pub(crate) struct Request {
    pub(crate) size: usize,
    /// A power of two.
    pub(crate) align: usize,
    pub(crate) zeroed: bool,
}

impl Request {
    #[inline(always)]
    pub(crate) fn new(size: usize, align: usize, zeroed: bool) -> Self {
        debug_assert!(align.is_power_of_two());
        Self {
            size,
            align,
            zeroed,
        }
    }

    /// The class that serves it. A block of a slab is aligned as far as its size is.
    #[inline(always)]
    pub(crate) fn class(self) -> Option<SizeClass> {
        if self.align <= HEADER {
            return SizeClass::of(self.size);
        }
        match self.is_worth_a_slab() {
            true => SizeClass::aligned(self.rounded_size()?),
            false => SizeClass::small(self.rounded_size()?),
        }
    }

    /// Its class, if that is an aligned one.
    #[inline(always)]
    pub(crate) fn aligned_class(self) -> Option<SizeClass> {
        SizeClass::aligned(self.rounded_size().filter(|_| self.is_worth_a_slab())?)
    }

    /// A block of much less than its alignment leaves room for others in a chunk's place.
    #[inline(always)]
    fn is_worth_a_slab(self) -> bool {
        self.align >= ALIGNED_FROM && self.size >= self.align / 2
    }

    #[inline(always)]
    fn rounded_size(self) -> Option<usize> {
        Some(self.size.max(1).checked_add(self.align - 1)? & !(self.align - 1))
    }
}

/// How a block will be freed.
#[derive(Clone, Copy, PartialEq, Eq)]
#[repr(u8)]
pub(crate) enum FreedBy {
    /// By its address alone, so it may be larger than its size calls for.
    Address,
    /// By its size, so a small size must be in a slab of exactly its class.
    Size,
}
