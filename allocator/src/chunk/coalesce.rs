//! Freeing, resizing, joining and splitting: the operations that move the borders between chunks.

use super::header::{Chunk, FENCE, FREE, HEADER, MINIMUM, PREVIOUS_FREE, ROLE_FREE};
use super::layout::ChunkLayout;
use super::pool::{ChunkPool, purgeable};
use super::span::Span;
use crate::fault::Fault;

impl ChunkPool {
    /// Takes `chunk` back.
    ///
    /// # Safety
    /// `chunk` is in use, came from this pool, and is not used again.
    #[inline]
    pub(crate) unsafe fn free(&mut self, chunk: Chunk) {
        // The headers that a merge swallows, the next chunk's too, become dirty bytes of the body.
        let all = Span::new(chunk.address(), chunk.address() + chunk.size() + MINIMUM);
        // SAFETY: the chunk is in use and given up, and all of it counts as dirty.
        unsafe { self.merge(chunk, all, |_| {}) };
    }

    /// Takes all of `chunks` back. Those that lie in a row, upwards or downwards, are freed as one.
    ///
    /// # Safety
    /// As for [`free`](Self::free), for each.
    #[inline]
    pub(crate) unsafe fn free_all(&mut self, mut chunks: impl Iterator<Item = Chunk>) {
        let Some(mut row) = chunks.next() else {
            return;
        };
        // SAFETY: each chunk is in use and given up, and only intact neighbours are joined.
        unsafe {
            for chunk in chunks {
                let (low, high) = match row.address() < chunk.address() {
                    true => (row, chunk),
                    false => (chunk, row),
                };
                let is_intact = || low.is_sealed() && high.is_sealed() && high.flags() == 0;
                if low.span().end == high.address() && !low.has(FREE) && is_intact() {
                    low.set_size(low.size() + high.size());
                    *self.count(high.role()) -= 1;
                    high.set_role(ROLE_FREE);
                    row = low;
                } else {
                    self.free(core::mem::replace(&mut row, chunk));
                }
            }
            self.free(row);
        }
    }

    /// Lists `chunk` as one with its free neighbours. `swallow` gets each header that this ends.
    ///
    /// # Safety
    /// As for [`free`](Self::free). Once `swallow` has run, the result is zero outside `dirty` and
    /// the neighbours' dirty spans.
    #[inline]
    pub(super) unsafe fn merge(&mut self, chunk: Chunk, mut dirty: Span, swallow: impl Fn(Chunk)) {
        let (mut first, mut size) = (chunk, chunk.size());
        let block = chunk.block().addr().get();
        if chunk.has(FREE) {
            Fault::DoubleFree.stop(block);
        }
        *self.count(chunk.role()) -= 1;
        // SAFETY: a header follows every chunk in use. A neighbour is touched only if the flags
        // say that it is free, and its size is checked against the tag that led to it.
        unsafe {
            let next = chunk.offset(size);
            if next.has(PREVIOUS_FREE) || !next.is_sealed() {
                Fault::Overflow.stop(block);
            }
            if next.has(FREE) {
                let (next_size, next_dirty) = self.unlist(next);
                (size, dirty) = (size + next_size, dirty.hull(next_dirty));
                swallow(next);
            }
            if chunk.has(PREVIOUS_FREE) {
                let distance = chunk.previous_size();
                if distance > self.totals.free || !distance.is_multiple_of(HEADER) {
                    Fault::DamagedHeader.stop(block);
                }
                first = chunk.back(distance);
                let (previous_size, previous_dirty) = self.unlist(first);
                if previous_size != distance {
                    Fault::DamagedHeader.stop(block);
                }
                (size, dirty) = (size + distance, dirty.hull(previous_dirty));
                // What is left of the header gives a second free away.
                chunk.set_role(ROLE_FREE);
                swallow(chunk);
            }
            self.list(first, size, dirty.clip(first.body(size)));
        }
    }

    /// Makes `chunk` hold a block of `bytes` without moving it. False if the room after it is taken.
    ///
    /// # Safety
    /// `chunk` is in use and came from this pool. Bytes cut off its end are not used again.
    pub(crate) unsafe fn resize(&mut self, chunk: Chunk, bytes: usize) -> bool {
        debug_assert!(!chunk.has(FREE) && bytes <= 2 * ChunkLayout::LIMIT);
        let (old, size) = (chunk.size(), Chunk::size_for(bytes));
        if size <= old {
            if old - size >= MINIMUM {
                // SAFETY: the end of the chunk becomes one of its own, which the caller gave up.
                unsafe {
                    let rest = self.split(chunk, chunk.address() + size);
                    self.free(rest);
                }
            }
            return true;
        }
        // SAFETY: a header follows every chunk in use, and is taken only if it is free and enough.
        unsafe {
            let next = chunk.offset(old);
            let reserved = if self.top == Some(next) { MINIMUM } else { 0 };
            if !next.has(FREE) || old + next.size() < size + reserved {
                return false;
            }
            let (next_size, dirty) = self.unlist(next);
            let gained = Span::new(next.address(), chunk.address() + size);
            let kept = self.keep_front(chunk, old + next_size, size, dirty);
            chunk.set_size(kept);
            self.note_use(kept - old, dirty.clip(gained));
        }
        true
    }

    /// The most bytes that [`resize`](Self::resize) could make `chunk` hold.
    ///
    /// # Safety
    /// `chunk` is in use and came from this pool.
    pub(crate) unsafe fn most_in_place(&self, chunk: Chunk) -> usize {
        // SAFETY: a header follows every chunk in use.
        let next = unsafe { chunk.offset(chunk.size()) };
        let reserved = if self.top == Some(next) { MINIMUM } else { 0 };
        chunk.usable() + usize::from(next.has(FREE)) * next.size().saturating_sub(reserved)
    }

    /// The next chunk in use after `chunk`, if nothing but a clean free chunk lies between them.
    ///
    /// # Safety
    /// `chunk` is in use and came from this pool.
    pub(crate) unsafe fn next_in_use(&self, chunk: Chunk) -> Option<Chunk> {
        // SAFETY: a header follows every chunk but the top, and only a free one's span is read.
        unsafe {
            let mut next = chunk.offset(chunk.size());
            if next.is_sealed()
                && next.has(FREE)
                && self.top != Some(next)
                && purgeable(next.size(), next.dirty()) == 0
            {
                next = next.offset(next.size());
            }
            (next.is_sealed() && !next.has(FREE | FENCE)).then_some(next)
        }
    }

    /// Makes one chunk of `chunk`, `next` and what lies between them.
    ///
    /// # Safety
    /// The caller has both, and `next` is what [`next_in_use`](Self::next_in_use) gives for `chunk`.
    pub(crate) unsafe fn join(&mut self, chunk: Chunk, next: Chunk) {
        // SAFETY: whatever lies between the two is one free chunk of this pool.
        unsafe {
            let between = chunk.offset(chunk.size());
            if between != next {
                self.unlist(between);
            }
            *self.count(next.role()) -= 1;
            chunk.set_size(next.address() + next.size() - chunk.address());
        }
    }

    /// Cuts `chunk` in two at `address`. Returns the second part, which is in use in the same role.
    ///
    /// # Safety
    /// The caller has `chunk`, and does not need the [`HEADER`] bytes at `address`, which is aligned
    /// to that and leaves enough for a chunk on either side.
    pub(crate) unsafe fn split(&mut self, chunk: Chunk, address: usize) -> Chunk {
        let (whole, size) = (chunk.size(), address - chunk.address());
        debug_assert!(!chunk.has(FREE) && size >= MINIMUM && size + MINIMUM <= whole);
        // SAFETY: both parts lie within the chunk.
        unsafe {
            let rest = chunk.offset(size);
            chunk.set_size(size);
            rest.write(whole - size, 0, chunk.role());
            *self.count(chunk.role()) += 1;
            rest
        }
    }

    /// True if `chunk`, which is in use, would have room after it once the main segment grew.
    pub(crate) fn is_last(&self, chunk: Chunk) -> bool {
        self.top.map(Chunk::address) == Some(chunk.address() + chunk.size())
    }
}
