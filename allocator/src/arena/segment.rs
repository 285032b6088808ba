//! Segments: the ranges of memory that an arena is given, and gives up.

use core::cell::Cell;
use core::iter;
use core::ptr::NonNull;

use super::chunk::{FENCE, HEADER, MAXIMUM, MINIMUM, ROLE_FREE};
use super::{Arena, Chunk, Span};
use crate::fault::Corruption;
use crate::os::memory::PageRange;

/// A segment this much larger than a request's worst case can serve it.
pub(crate) const SEGMENT_OVERHEAD: usize = FENCE_SIZE + MINIMUM;

const FENCE_SIZE: usize = HEADER + size_of::<Record>();

/// What follows the header of a fence.
#[repr(C, align(16))]
struct Record {
    first: Chunk,
    next: Cell<Option<Fence>>,
    previous: Cell<Option<Fence>>,
}

/// The end of a segment other than the home: a header that is never free, then a [`Record`].
#[derive(Clone, Copy, PartialEq, Eq)]
#[repr(transparent)]
pub(super) struct Fence(Chunk);

impl Fence {
    fn record<'a>(self) -> &'a Record {
        // SAFETY: `add_segment` wrote a record here, which stays until the segment is removed.
        unsafe { self.0.block().cast().as_ref() }
    }

    fn range(self) -> PageRange {
        let first = self.record().first;
        PageRange {
            start: first.start(),
            length: self.0.address() + FENCE_SIZE - first.address(),
        }
    }
}

impl Arena {
    /// Where new memory would join the top chunk, once there is one.
    pub(crate) fn home_end(&self) -> Option<usize> {
        self.top.map(|_| self.home_end)
    }

    /// The top chunk's addresses.
    pub(crate) fn top_span(&self) -> Span {
        let start = self.top.map_or(0, Chunk::address);
        Span::new(start, self.home_end)
    }

    /// Adds `range` to the arena.
    ///
    /// # Safety
    /// `range` is all zeros, aligned to [`HEADER`], longer than [`SEGMENT_OVERHEAD`], no longer
    /// than [`MAXIMUM`], and the arena's alone from now on.
    pub(crate) unsafe fn add(&mut self, range: PageRange) {
        // SAFETY: the caller's promise.
        let first = unsafe { Chunk::at(range.start) };
        self.totals.mapped += range.length;
        self.totals.most_mapped = self.totals.most_mapped.max(self.totals.mapped);
        match (self.home, self.top) {
            (Some(home), Some(top)) => {
                if range.address() == self.home_end && range.end() - home.address() <= MAXIMUM {
                    self.move_home_end(top, range.end());
                } else {
                    self.add_segment(first, range.length - FENCE_SIZE);
                }
            }
            _ => {
                (self.home, self.home_end) = (Some(first), range.end());
                self.file(first, range.length, Span::EMPTY);
            }
        }
    }

    fn move_home_end(&mut self, top: Chunk, end: usize) {
        let (_, dirty) = self.unfile(top);
        let size = end - top.address();
        self.home_end = end;
        self.file(top, size, dirty.clip(top.body(size)));
    }

    fn add_segment(&mut self, first: Chunk, size: usize) {
        let fence = Fence(first.offset(size));
        fence.0.write(0, FENCE, ROLE_FREE);
        let record = Record {
            first,
            next: Cell::new(self.fences),
            previous: Cell::new(None),
        };
        // SAFETY: the segment's last `FENCE_SIZE` bytes were set aside for this.
        unsafe { fence.0.block().cast().write(record) };
        if let Some(next) = self.fences.replace(fence) {
            next.record().previous.set(Some(fence));
        }
        self.file(first, size, Span::EMPTY);
    }

    /// Gives up the end of the top chunk, from the first multiple of `unit` that is `keep` bytes
    /// past its dirty part, if that is at least `least` bytes.
    pub(crate) fn cut_top(&mut self, keep: usize, unit: usize, least: usize) -> Option<PageRange> {
        let top = self.top?;
        let dirty = top.vacancy().dirty.get();
        let counts = super::counted_dirt(top.size(), dirty) > 0;
        let end = if counts {
            dirty.end
        } else {
            top.address() + MINIMUM
        }
        .checked_add(keep)?;
        let end = end.checked_next_multiple_of(unit)?;
        let length = (self.home_end.checked_sub(end)).filter(|&length| length >= least.max(1))?;
        self.move_home_end(top, end);
        self.totals.mapped -= length;
        let start = NonNull::new(top.start().as_ptr().with_addr(end))?;
        Some(PageRange { start, length })
    }

    /// Gives up the segment that the free `chunk` fills, if it fills one.
    pub(super) fn cut_segment(&mut self, chunk: Chunk) -> Option<PageRange> {
        let next = (self.top != Some(chunk)).then(|| chunk.offset(chunk.size()))?;
        let fence = Some(Fence(next)).filter(|_| next.has(FENCE))?;
        let record = Some(fence.record()).filter(|record| record.first == chunk)?;
        self.unfile(chunk);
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

    /// Gives up a segment that has nothing in use, if there is one.
    pub(crate) fn cut_empty_segment(&mut self) -> Option<PageRange> {
        let is_empty = |fence: &Fence| {
            let first = fence.record().first;
            fence.0.has(super::PREVIOUS_FREE)
                && fence.0.previous_size() == fence.0.address() - first.address()
        };
        let fence = self.each_fence().find(is_empty)?;
        self.cut_segment(fence.record().first)
    }

    fn each_fence(&self) -> impl Iterator<Item = Fence> {
        iter::successors(self.fences, |fence| fence.record().next.get())
    }

    /// Verifies each fence's header, which an overflow meets first, before its record is read.
    pub(super) fn check_fences(&self) -> Result<(), Corruption> {
        let mut previous = None;
        for fence in self.each_fence() {
            let header = fence.0.is_sealed() && fence.0.has(FENCE);
            let intact = header && fence.record().previous.get() == previous;
            Corruption::unless(
                intact,
                "a segment's last header is intact",
                fence.0.address(),
            )?;
            previous = Some(fence);
        }
        Ok(())
    }

    /// Every segment, the home first.
    pub(crate) fn segments(&self) -> impl Iterator<Item = PageRange> {
        let home = self.home.map(|home| PageRange {
            start: home.start(),
            length: self.home_end - home.address(),
        });
        home.into_iter().chain(self.each_fence().map(Fence::range))
    }
}
