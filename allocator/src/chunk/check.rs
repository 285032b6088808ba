//! The checker: a walk over every chunk and free list of a pool.

use super::fence::SEGMENT_OVERHEAD;
use super::header::{Chunk, FENCE, FREE, MINIMUM, PREVIOUS_FREE, ROLE_FREE};
use super::pool::{ChunkPool, is_clean, purgeable};
use super::span::Span;
use crate::fault::Corruption;
use crate::os::memory::PageRange;

/// What a walk has seen, to compare with the pool's totals.
#[derive(Default, PartialEq)]
struct Tally {
    free: usize,
    free_chunks: usize,
    dirty: usize,
}

impl Tally {
    fn add(&mut self, chunk: Chunk, dirty: Span) {
        self.free += chunk.size();
        self.free_chunks += 1;
        self.dirty += purgeable(chunk.size(), dirty);
    }
}

impl ChunkPool {
    /// Verifies every invariant, and passes each chunk in use to `visit`.
    pub(crate) fn check(
        &self,
        mut visit: impl FnMut(Chunk) -> Result<(), Corruption>,
    ) -> Result<(), Corruption> {
        self.check_fences()?;
        let (mut walked, mut listed, mut mapped) = (Tally::default(), Tally::default(), 0);
        for segment in self.segments() {
            mapped += segment.length;
            self.check_segment(segment, &mut walked, &mut visit)?;
        }
        if let Some(top) = self.top {
            // SAFETY: the walk has found the top free.
            listed.add(top, unsafe { top.dirty() });
        }
        for (lists, clean) in [(&self.dirty_lists, false), (&self.clean_lists, true)] {
            lists.check(|chunk| {
                let address = chunk.address();
                let holds = |range: PageRange| (range.address()..range.end()).contains(&address);
                let inside = self.segments().any(holds);
                Corruption::unless(inside, "a free list links only its pool's chunks", address)?;
                let free = chunk.is_sealed() && chunk.has(FREE) && self.top != Some(chunk);
                Corruption::unless(free, "a free list links only free chunks", address)?;
                // SAFETY: the chunk was just found free.
                let dirty = unsafe { chunk.dirty() };
                let sorted = is_clean(chunk.size(), purgeable(chunk.size(), dirty)) == clean;
                Corruption::unless(sorted, "clean and dirty chunks are listed apart", address)?;
                listed.add(chunk, dirty);
                Ok(())
            })?;
        }
        let totals = Tally {
            free: self.totals.free,
            free_chunks: self.totals.free_chunks,
            dirty: self.totals.dirty,
        };
        let address = self.main.map_or(0, Chunk::address);
        Corruption::unless(
            walked == listed,
            "every free chunk is in a free list",
            address,
        )?;
        let agree = walked == totals && mapped == self.totals.mapped;
        Corruption::unless(agree, "a pool's totals match its chunks", address)
    }

    fn check_segment(
        &self,
        segment: PageRange,
        tally: &mut Tally,
        visit: &mut impl FnMut(Chunk) -> Result<(), Corruption>,
    ) -> Result<(), Corruption> {
        // SAFETY: a segment starts with a chunk.
        let mut chunk = unsafe { Chunk::at(segment.start) };
        let mut free_before = None;
        loop {
            let (address, size) = (chunk.address(), chunk.size());
            let expect = |holds, invariant| Corruption::unless(holds, invariant, address);
            expect(chunk.is_sealed(), "a header is intact")?;
            let tagged = chunk.has(PREVIOUS_FREE).then(|| chunk.previous_size());
            expect(tagged == free_before, "a tag describes the chunk before")?;
            let room = segment.end() - address;
            if chunk.has(FENCE) {
                return expect(
                    room + MINIMUM == SEGMENT_OVERHEAD,
                    "a fence ends its segment",
                );
            }
            let is_top = self.top == Some(chunk);
            let fits = if is_top {
                size == room
            } else {
                size + MINIMUM <= room
            };
            expect(size >= MINIMUM && fits, "a chunk fits its segment")?;
            let free = chunk.has(FREE);
            expect(free == (chunk.role() == ROLE_FREE), "flags and role agree")?;
            if free {
                expect(free_before.is_none(), "free neighbours are merged")?;
                // SAFETY: the chunk is free.
                let dirty = unsafe { chunk.dirty() };
                let within = dirty == dirty.clip(chunk.body(size));
                expect(within, "a dirty span is within its chunk")?;
                tally.add(chunk, dirty);
            } else {
                visit(chunk)?;
            }
            if is_top {
                return expect(free, "the top chunk is free");
            }
            // SAFETY: the chunk was found to leave room for a header in its segment.
            (free_before, chunk) = (free.then_some(size), unsafe { chunk.offset(size) });
        }
    }
}
