//! Lending dirty free memory out to be cleaned.
//!
//! The system call must be made with no lock held, so the memory leaves the arena as a chunk in
//! use and comes back when it is clean.

use super::chunk::{HEADER, MINIMUM};
use super::{Arena, Chunk, Span, counted_dirt};
use crate::os::memory::PageRange;

/// Free memory taken out of an arena.
pub(crate) enum Surplus {
    /// A whole segment, which the arena has forgotten.
    Segment(PageRange),
    /// A chunk to clean and then [`restore`](Arena::restore).
    Chunk {
        chunk: Chunk,
        /// Its bytes that mean nothing, and may all be discarded.
        body: Span,
        /// Those of them that may not be zero.
        dirty: Span,
    },
}

impl Arena {
    /// How many dirty bytes no allocation has needed since the last call.
    pub(crate) fn take_unused(&mut self) -> usize {
        let dirty = self.totals.dirty;
        core::mem::replace(&mut self.totals.unused, dirty).min(dirty)
    }

    /// Takes out the dirty memory that is least likely to be wanted soon: the top chunk, then the
    /// largest. A chunk gets `role` meanwhile. `None` exactly when no dirty bytes are counted.
    pub(crate) fn take_surplus(&mut self, role: u8) -> Option<Surplus> {
        let is_dirty = |chunk: &Chunk| counted_dirt(chunk.size(), chunk.vacancy().dirty.get()) > 0;
        let found = (self.top.filter(is_dirty)).or_else(|| self.warm.largest().filter(is_dirty))?;
        if let Some(range) = self.cut_segment(found) {
            return Some(Surplus::Segment(range));
        }
        let mut size = found.size();
        if self.top == Some(found) {
            let dirty_end = found.vacancy().dirty.get().end.next_multiple_of(HEADER);
            size = (dirty_end - found.address()).min(size - MINIMUM);
        }
        let taken = self.carve(found, 0, size, role);
        Some(Surplus::Chunk {
            chunk: taken.chunk,
            body: taken.chunk.body(taken.chunk.size()),
            dirty: taken.dirty,
        })
    }

    /// Takes back a chunk from [`take_surplus`](Self::take_surplus).
    ///
    /// # Safety
    /// `chunk` came from that call on this arena, and its body is zero outside `dirty`.
    pub(crate) unsafe fn restore(&mut self, chunk: Chunk, dirty: Span) {
        self.merge(chunk, dirty, |dead| {
            // SAFETY: the header has just become part of a free chunk's body.
            unsafe { dead.zero(Span::new(dead.address(), dead.address() + MINIMUM)) }
        });
        self.totals.unused = self.totals.unused.min(self.totals.dirty);
    }
}
