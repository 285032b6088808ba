//! Finding a place for a chunk. The place can be taken, or first be made ready.

use super::free_lists::FreeLists;
use super::header::{Chunk, HEADER, MINIMUM};
use super::layout::ChunkLayout;
use super::pool::{Allocation, ChunkPool};
use super::span::Span;
use crate::os::memory::PageRange;

/// A shorter stretch of clean memory is not worth stepping over, or faulting in ahead.
const LONG: usize = 128 << 10;

impl ChunkPool {
    /// Takes a chunk with `layout` and gives it `role`. `None` if the pool must grow first.
    #[inline]
    pub(crate) fn allocate(&mut self, layout: ChunkLayout, role: u8) -> Option<Allocation> {
        Some(self.find(layout)?.take(role))
    }

    /// Where a chunk with `layout` would go, unless the pool must grow first.
    #[inline]
    pub(crate) fn find(&mut self, layout: ChunkLayout) -> Option<Fit<'_>> {
        let clean = || search(&self.clean_lists, layout).or_else(|| self.top_for(layout));
        let found = self.resident_for(layout).or_else(clean)?;
        // SAFETY: the chunk is a free one of this pool, and was found to fit.
        Some(unsafe { Fit::new(self, found, layout) })
    }

    /// As [`find`](Self::find), but only in memory that is likely to be resident.
    #[inline(always)]
    pub(crate) fn find_resident(&mut self, layout: ChunkLayout) -> Option<Fit<'_>> {
        let found = self.resident_for(layout)?;
        // SAFETY: the chunk is a free one of this pool, and was found to fit.
        Some(unsafe { Fit::new(self, found, layout) })
    }

    #[inline(always)]
    fn resident_for(&self, layout: ChunkLayout) -> Option<Chunk> {
        // SAFETY: the top is free.
        let is_dirty = |top: &Chunk| unsafe { top.dirty() }.length() >= layout.size() / 2;
        search(&self.dirty_lists, layout).or_else(|| self.top_for(layout).filter(is_dirty))
    }

    #[inline]
    fn top_for(&self, layout: ChunkLayout) -> Option<Chunk> {
        (self.top).filter(|&top| layout.lead(top) + layout.size() + MINIMUM <= top.size())
    }
}

#[inline]
fn search(lists: &FreeLists, layout: ChunkLayout) -> Option<Chunk> {
    let fits = |chunk: Chunk| layout.lead(chunk) + layout.size() <= chunk.size();
    lists.find(layout.size(), layout.worst_case() - layout.size(), fits)
}

/// `size` bytes of the free chunk `from`, after its first `lead`.
pub(crate) struct Fit<'a> {
    pool: &'a mut ChunkPool,
    from: Chunk,
    lead: usize,
    size: usize,
    /// That of `from`.
    dirty: Span,
}

impl<'a> Fit<'a> {
    /// # Safety
    /// `from` is a free chunk of `pool` that fits `layout`.
    #[inline(always)]
    unsafe fn new(pool: &'a mut ChunkPool, from: Chunk, layout: ChunkLayout) -> Self {
        // SAFETY: the chunk is free.
        let (dirty, size) = (unsafe { from.dirty() }, layout.size());
        let mut lead = layout.lead(from);
        // A small chunk goes where the memory is resident, even if that cuts a large hole in two.
        if dirty.start >= from.address() + LONG && dirty.length() > 0 && size <= LONG {
            let latest = from.size().saturating_sub(layout.worst_case() + MINIMUM);
            let skipped = (dirty.start - from.address()).min(latest) & !(HEADER - 1);
            if skipped >= MINIMUM {
                lead = layout.lead_past(from, skipped);
            }
        }
        Self {
            pool,
            from,
            lead,
            size,
            dirty,
        }
    }

    /// Where the chunk and the header after it end.
    #[inline(always)]
    pub(crate) fn end(&self) -> usize {
        self.from.address() + self.lead + self.size + MINIMUM
    }

    /// The clean end of the free chunk, if taking the place would run into it, and it is long.
    #[inline(always)]
    pub(crate) fn clean_tail(&self) -> Option<Span> {
        let body = self.from.body(self.from.size());
        let tail = Span::new(self.dirty.end.max(body.start), body.end);
        (self.end() > tail.start && tail.length() >= LONG).then_some(tail)
    }

    /// Counts the free chunk as dirty up to `end`, in place of taking any of it. Returns the pages
    /// that this adds, for the caller to fault in.
    pub(crate) fn mark_dirty(self, end: usize) -> Option<PageRange> {
        let added = self.clean_tail()?.clip(Span::new(0, end));
        // SAFETY: the chunk is free, and stays what it was, with a wider span within its body.
        unsafe {
            let (size, dirty) = self.pool.unlist(self.from);
            self.pool.list(self.from, size, dirty.hull(added));
        }
        self.pool.totals.fresh += added.length();
        self.from.pages_in(added)
    }

    /// Takes up to `most` chunks of this size in a row, as far as the memory is dirty, and gives them
    /// `role`. `each` gets all but the first, from the last down. The layout must need no alignment.
    #[inline]
    pub(crate) fn take_row(
        mut self,
        most: usize,
        role: u8,
        mut each: impl FnMut(Chunk),
    ) -> Allocation {
        let (size, start) = (self.size, self.from.address() + self.lead);
        let room = self.dirty.end.saturating_sub(start + MINIMUM);
        let count = (room / size.max(1)).min(most).max(1);
        self.size *= count;
        // SAFETY: the dirty span lies in the free chunk, so the row fits it with room for a top.
        // Each cut leaves whole chunks, in memory that nobody has been given.
        unsafe {
            let Allocation { chunk, dirty } =
                self.pool.carve(self.from, self.lead, self.size, role);
            self.pool.note_use(chunk.size(), dirty);
            for nth in (1..count).rev() {
                each(self.pool.split(chunk, start + nth * size));
            }
            let dirty = dirty.clip(chunk.body(chunk.size()));
            Allocation { chunk, dirty }
        }
    }

    /// Takes the chunk, and gives it `role`.
    #[inline(always)]
    pub(crate) fn take(self, role: u8) -> Allocation {
        // SAFETY: the chunk is free and holds the lead and the size, as the pool has not changed.
        let allocation = unsafe { self.pool.carve(self.from, self.lead, self.size, role) };
        (self.pool).note_use(allocation.chunk.size(), allocation.dirty);
        allocation
    }
}
