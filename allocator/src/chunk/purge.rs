//! Lending dirty free memory out to be purged.
//!
//! The system call must be made with no lock held, so the memory leaves the pool as a chunk in
//! use and comes back when it is clean.

use super::header::{Chunk, HEADER, MINIMUM};
use super::pool::{ChunkPool, purgeable};
use super::span::Span;

/// A free chunk that was taken out of its pool, to be purged and [restored](ChunkPool::restore).
#[derive(Clone, Copy)]
pub(crate) struct Surplus {
    pub(crate) chunk: Chunk,
    /// Its bytes that mean nothing, and may all be discarded.
    pub(crate) body: Span,
    /// Those of them that may not be zero.
    pub(crate) dirty: Span,
}

impl ChunkPool {
    /// How many dirty bytes no allocation has needed since the last call.
    pub(crate) fn take_unused(&mut self) -> usize {
        let dirty = self.totals.dirty;
        core::mem::replace(&mut self.totals.unused, dirty).min(dirty)
    }

    /// Takes out the dirty memory that is least likely to be wanted soon: the top chunk, then the
    /// largest. A chunk gets `role` meanwhile. It passes over chunks of less than `least` bytes; if
    /// that is 0, it gives `None` exactly when no dirty bytes are counted.
    pub(crate) fn take_surplus(&mut self, least: usize, role: u8) -> Option<Surplus> {
        // SAFETY: the top and the listed chunks are free.
        let dirty = |chunk: Chunk| unsafe { chunk.dirty() };
        let is_dirty =
            |chunk: &Chunk| chunk.size() >= least && purgeable(chunk.size(), dirty(*chunk)) > 0;
        let found =
            (self.top.filter(is_dirty)).or_else(|| self.dirty_lists.largest().filter(is_dirty))?;
        let mut size = found.size();
        if self.top == Some(found) {
            let dirty_end = dirty(found).end.next_multiple_of(HEADER);
            size = (dirty_end - found.address()).min(size - MINIMUM);
        }
        // SAFETY: the chunk is free, and if it is the top, enough of it is left.
        let taken = unsafe { self.carve(found, 0, size, role) };
        Some(Surplus {
            chunk: taken.chunk,
            body: taken.chunk.body(taken.chunk.size()),
            dirty: taken.dirty,
        })
    }

    /// Takes back a chunk from [`take_surplus`](Self::take_surplus).
    ///
    /// # Safety
    /// `chunk` came from that call on this pool, and its body is zero outside `dirty`.
    pub(crate) unsafe fn restore(&mut self, chunk: Chunk, dirty: Span) {
        // SAFETY: the chunk is in use and given up. Each header that is zeroed has just become
        // part of a free chunk's body.
        unsafe {
            self.merge(chunk, dirty, |dead| {
                dead.zero(Span::new(dead.address(), dead.address() + MINIMUM));
            });
        }
        self.totals.unused = self.totals.unused.min(self.totals.dirty);
    }
}
