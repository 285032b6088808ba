//! A fence: the mark that closes each segment but the main one, and links it to the others.

use core::cell::Cell;

use super::header::{Chunk, FENCE, HEADER, MINIMUM, ROLE_FREE};
use crate::os::memory::PageRange;

/// A segment this much larger than a layout's worst case can serve it.
pub(crate) const SEGMENT_OVERHEAD: usize = FENCE_SIZE + MINIMUM;

pub(super) const FENCE_SIZE: usize = HEADER + size_of::<Record>();

/// What follows the header of a fence.
#[repr(C, align(16))]
pub(super) struct Record {
    pub(super) first: Chunk,
    pub(super) next: Cell<Option<Fence>>,
    pub(super) previous: Cell<Option<Fence>>,
}

/// A header that is never free, then a [`Record`].
#[derive(Clone, Copy, PartialEq, Eq)]
#[repr(transparent)]
pub(super) struct Fence(Chunk);

impl Fence {
    /// Writes a fence `size` bytes after `first`, ahead of `next` in the list.
    ///
    /// # Safety
    /// A segment of `size + FENCE_SIZE` unused bytes starts at `first`.
    pub(super) unsafe fn write(first: Chunk, size: usize, next: Option<Self>) -> Self {
        let record = Record {
            first,
            next: Cell::new(next),
            previous: Cell::new(None),
        };
        // SAFETY: the segment's last `FENCE_SIZE` bytes are unused.
        unsafe {
            let header = first.offset(size);
            header.write(0, FENCE, ROLE_FREE);
            header.block().cast().write(record);
            Self(header)
        }
    }

    pub(super) fn header(self) -> Chunk {
        self.0
    }

    pub(super) fn record(&self) -> &Record {
        // SAFETY: only `write` makes a fence, and its record stays until the segment is removed.
        unsafe { self.0.block().cast().as_ref() }
    }

    /// The whole segment.
    pub(super) fn range(self) -> PageRange {
        let first = self.record().first;
        PageRange {
            start: first.start(),
            length: self.0.address() + FENCE_SIZE - first.address(),
        }
    }
}
