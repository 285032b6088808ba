//! Segments: the ranges of memory that a pool is given, and gives up.

use core::iter;
use core::ptr::NonNull;

use super::fence::{FENCE_SIZE, Fence, SEGMENT_OVERHEAD};
use super::header::{Chunk, FENCE, MAXIMUM, MINIMUM, PREVIOUS_FREE};
use super::pool::{ChunkPool, purgeable};
use super::span::Span;
use crate::fault::Corruption;
use crate::os::memory::PageRange;

impl ChunkPool {
    /// Where new memory would join the top chunk, once there is one.
    pub(crate) fn main_end(&self) -> Option<usize> {
        self.top.map(|_| self.main_end)
    }

    /// The top chunk's addresses.
    #[cfg(test)]
    pub(crate) fn top_span(&self) -> Span {
        let start = self.top.map_or(0, Chunk::address);
        Span::new(start, self.main_end)
    }

    /// Adds `range` to the pool.
    ///
    /// # Safety
    /// `range` is all zeros, aligned like a chunk, longer than [`SEGMENT_OVERHEAD`], no longer
    /// than [`MAXIMUM`], and the pool's alone from now on.
    pub(crate) unsafe fn add(&mut self, range: PageRange) {
        debug_assert!(range.length > SEGMENT_OVERHEAD && range.length <= MAXIMUM);
        self.totals.mapped += range.length;
        self.totals.most_mapped = self.totals.most_mapped.max(self.totals.mapped);
        // SAFETY: the range is the pool's, unused and all zeros, so it is one clean chunk.
        unsafe {
            let first = Chunk::at(range.start);
            let (Some(main), Some(top)) = (self.main, self.top) else {
                (self.main, self.main_end) = (Some(first), range.end());
                return self.list(first, range.length, Span::EMPTY);
            };
            if range.address() == self.main_end && range.end() - main.address() <= MAXIMUM {
                return self.move_main_end(top, range.end());
            }
            let fence = Fence::write(first, range.length - FENCE_SIZE, self.fences);
            if let Some(next) = self.fences.replace(fence) {
                next.record().previous.set(Some(fence));
            }
            self.list(first, range.length - FENCE_SIZE, Span::EMPTY);
        }
    }

    /// # Safety
    /// `top` is the top chunk. Up to `end`, which leaves it [`MINIMUM`] bytes, what lies past it is
    /// the pool's and all zeros.
    unsafe fn move_main_end(&mut self, top: Chunk, end: usize) {
        let size = end - top.address();
        // SAFETY: the top is free, and its new bytes are clean.
        unsafe {
            let (_, dirty) = self.unlist(top);
            self.main_end = end;
            self.list(top, size, dirty.clip(top.body(size)));
        }
    }

    /// Gives up the end of the top chunk, from the first multiple of `unit` that is `keep` bytes
    /// past its dirty part, if that is at least `least` bytes.
    pub(crate) fn cut_top(&mut self, keep: usize, unit: usize, least: usize) -> Option<PageRange> {
        let top = self.top?;
        // SAFETY: the top is free.
        let dirty = unsafe { top.dirty() };
        let counts = purgeable(top.size(), dirty) > 0;
        let end = if counts {
            dirty.end
        } else {
            top.address() + MINIMUM
        }
        .checked_add(keep)?;
        let end = end.checked_next_multiple_of(unit)?;
        let length = (self.main_end.checked_sub(end)).filter(|&length| length >= least.max(1))?;
        // SAFETY: the new end is within the top, and past its header.
        unsafe { self.move_main_end(top, end) };
        self.totals.mapped -= length;
        let start = NonNull::new(top.start().as_ptr().with_addr(end))?;
        Some(PageRange { start, length })
    }

    /// Gives up a segment that has nothing in use and nothing to purge, if there is one.
    pub(crate) fn cut_empty_segment(&mut self) -> Option<PageRange> {
        let is_empty = |fence: &Fence| {
            let (first, end) = (fence.record().first, fence.header());
            let size = end.address() - first.address();
            // SAFETY: the span is read only if the fence's tag says that the first chunk is free.
            let is_clean = || purgeable(size, unsafe { first.dirty() }) == 0;
            end.has(PREVIOUS_FREE) && end.previous_size() == size && is_clean()
        };
        let fence = self.each_fence().find(is_empty)?;
        let record = fence.record();
        // SAFETY: the chunk was found free.
        unsafe { self.unlist(record.first) };
        let (next, previous) = (record.next.get(), record.previous.get());
        if let Some(next) = next {
            next.record().previous.set(previous);
        }
        match previous {
            Some(previous) => previous.record().next.set(next),
            None => self.fences = next,
        }
        self.totals.mapped -= fence.range().length;
        Some(fence.range())
    }

    fn each_fence(&self) -> impl Iterator<Item = Fence> {
        iter::successors(self.fences, |fence| fence.record().next.get())
    }

    /// Verifies each fence's header, which an overflow meets first, before its record is read.
    pub(super) fn check_fences(&self) -> Result<(), Corruption> {
        let mut previous = None;
        for fence in self.each_fence() {
            let header = fence.header().is_sealed() && fence.header().has(FENCE);
            let intact = header && fence.record().previous.get() == previous;
            Corruption::unless(
                intact,
                "a segment's last header is intact",
                fence.header().address(),
            )?;
            previous = Some(fence);
        }
        Ok(())
    }

    /// Every segment, the main one first.
    pub(crate) fn segments(&self) -> impl Iterator<Item = PageRange> {
        let main = self.main.map(|main| PageRange {
            start: main.start(),
            length: self.main_end - main.address(),
        });
        main.into_iter().chain(self.each_fence().map(Fence::range))
    }
}
