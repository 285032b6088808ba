//! The checker: a walk over every chunk and bin of an arena.

use super::chunk::{FENCE, FREE, MINIMUM, PREVIOUS_FREE, ROLE_FREE};
use super::{Arena, Chunk, SEGMENT_OVERHEAD, Span, counted_dirt, is_cold};
use crate::fault::Corruption;
use crate::os::memory::PageRange;

/// What a walk has seen, to compare with the arena's totals.
#[derive(Default, PartialEq)]
struct Tally {
    free: usize,
    free_chunks: usize,
    dirty: usize,
}

impl Tally {
    fn add(&mut self, chunk: Chunk) {
        self.free += chunk.size();
        self.free_chunks += 1;
        self.dirty += counted_dirt(chunk.size(), chunk.vacancy().dirty.get());
    }
}

impl Arena {
    /// Verifies every invariant, and passes each chunk in use to `visit`.
    pub(crate) fn check(
        &self,
        mut visit: impl FnMut(Chunk) -> Result<(), Corruption>,
    ) -> Result<(), Corruption> {
        self.check_fences()?;
        let (mut walked, mut filed, mut mapped) = (Tally::default(), Tally::default(), 0);
        for segment in self.segments() {
            mapped += segment.length;
            self.check_segment(segment, &mut walked, &mut visit)?;
        }
        self.top.into_iter().for_each(|top| filed.add(top));
        for (bins, cold) in [(&self.warm, false), (&self.cold, true)] {
            bins.check(|chunk| {
                let address = chunk.address();
                let holds = |range: PageRange| (range.address()..range.end()).contains(&address);
                let inside = self.segments().any(holds);
                Corruption::unless(inside, "a bin links only its arena's chunks", address)?;
                let free = chunk.is_sealed() && chunk.has(FREE) && self.top != Some(chunk);
                Corruption::unless(free, "a bin links only free chunks", address)?;
                let dirt = counted_dirt(chunk.size(), chunk.vacancy().dirty.get());
                let sorted = is_cold(chunk.size(), dirt) == cold;
                Corruption::unless(sorted, "clean and dirty chunks are filed apart", address)?;
                filed.add(chunk);
                Ok(())
            })?;
        }
        let totals = Tally {
            free: self.totals.free,
            free_chunks: self.totals.free_chunks,
            dirty: self.totals.dirty,
        };
        let address = self.home.map_or(0, Chunk::address);
        Corruption::unless(walked == filed, "every free chunk is in a bin", address)?;
        let agree = walked == totals && mapped == self.totals.mapped;
        Corruption::unless(agree, "an arena's totals match its chunks", address)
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
                let dirty: Span = chunk.vacancy().dirty.get();
                let within = dirty == dirty.clip(chunk.body(size));
                expect(within, "a dirty span is within its chunk")?;
                tally.add(chunk);
            } else {
                visit(chunk)?;
            }
            if is_top {
                return expect(free, "the top chunk is free");
            }
            (free_before, chunk) = (free.then_some(size), chunk.offset(size));
        }
    }
}
