//! The checker for slabs and their pool.

use core::iter;

use super::{SizeClass, Slab, SlabPool};
use crate::chunk::Chunk;
use crate::fault::Corruption;

impl Slab {
    /// Verifies that this describes `chunk` as a slab of `class`. Returns its free bytes.
    pub(crate) fn check(self, chunk: Chunk, class: SizeClass) -> Result<usize, Corruption> {
        let (geometry, address) = (class.geometry(), chunk.address());
        let expect = |holds, invariant| Corruption::unless(holds, invariant, address);
        let bytes = geometry.bytes as usize;
        let tiles = address & (bytes - 1) == 0 && chunk.size() >= bytes;
        expect(tiles, "a slab fills an aligned tile")?;
        let placed = self.first.get().addr() == address + usize::from(geometry.first);
        expect(placed, "a descriptor points at its slab")?;
        let set: u32 = (self.words(geometry).map(|word| word.get().count_ones())).sum();
        let blocks = (0..usize::from(geometry.capacity)).filter(|&index| self.is_free(index));
        let free = usize::from(self.free.get());
        let counted = set as usize == free && blocks.count() == free;
        expect(counted, "a slab's count matches its bitmap")?;
        Ok(free * class.size())
    }
}

impl SlabPool {
    /// Verifies the queues, given the free bytes in all the pool's slabs and each class's owner.
    pub(crate) fn check(
        &self,
        free_bytes: usize,
        owner: impl Fn(SizeClass) -> u16,
    ) -> Result<(), Corruption> {
        let mut queued = 0;
        for (class, queue) in SizeClass::all().zip(self.queues.iter().skip(1)) {
            let (mut blocks, mut previous) = (0, None);
            for slab in iter::successors(queue.head, |slab| slab.next.get()) {
                let address = slab.first.get().addr();
                let expect = |holds, invariant| Corruption::unless(holds, invariant, address);
                expect(slab.owner() == owner(class), "a queue holds its own slabs")?;
                expect(slab.free.get() > 0, "a queued slab has free blocks")?;
                expect(slab.previous.get() == previous, "a queue's links agree")?;
                (blocks, previous) = (blocks + usize::from(slab.free.get()), Some(slab));
            }
            let agrees = blocks == queue.blocks && previous == queue.tail;
            Corruption::unless(agrees, "a queue's totals match its slabs", class.size())?;
            queued += blocks * class.size();
        }
        let complete = queued == free_bytes && queued == self.free_bytes();
        Corruption::unless(complete, "every slab with free blocks is queued", queued)
    }
}
