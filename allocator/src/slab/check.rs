//! The checker for slabs and their pool.

use core::iter;

use super::class::SizeClass;
use super::descriptor::{Slab, State};
use super::pool::SlabPool;
use crate::chunk::{Chunk, Span};
use crate::fault::Corruption;

impl Slab {
    /// Verifies that this describes a slab of `class` at `address`, in the run that is `chunk`.
    /// Returns the free bytes that its queue should have.
    pub(crate) fn check(
        self,
        chunk: Chunk,
        address: usize,
        class: SizeClass,
    ) -> Result<usize, Corruption> {
        let geometry = class.geometry();
        let expect = |holds, invariant| Corruption::unless(holds, invariant, address);
        let tile = Span::new(address, address + geometry.bytes as usize);
        let fits = tile.end <= chunk.address() + chunk.size();
        expect(
            address.is_multiple_of(tile.length()) && fits,
            "a slab fills an aligned tile",
        )?;
        let is_placed = self.is_joined.get() == (address != chunk.address());
        expect(
            is_placed && self.start().addr() == address,
            "a descriptor points at its slab",
        )?;
        let set: u32 = (self.words(geometry).map(|word| word.get().count_ones())).sum();
        let blocks = (0..usize::from(geometry.capacity)).filter(|&index| self.is_free(index));
        let free = usize::from(self.free.get());
        let counted = set as usize == free && blocks.count() == free;
        expect(counted, "a slab's count matches its bitmap")?;
        Ok(if self.state.get() == State::Lent {
            0
        } else {
            free * class.size()
        })
    }
}

impl SlabPool {
    /// Verifies the queues, given the free bytes that they should have and each class's owner.
    pub(crate) fn check(
        &self,
        free_bytes: usize,
        owner: impl Fn(SizeClass) -> u16,
    ) -> Result<(), Corruption> {
        let (mut queued, mut bytes_by_state) = (0, [0; 3]);
        for class in SizeClass::all().filter(|class| !class.is_medium()) {
            let (queues, mut blocks) = (&self.classes[class.slab_index()], 0);
            for (state, (queue, bytes)) in
                queues.by_state.iter().zip(&mut bytes_by_state).enumerate()
            {
                let mut previous = None;
                for slab in iter::successors(queue.head, |slab| slab.next.get()) {
                    let address = slab.start().addr();
                    let expect = |holds, invariant| Corruption::unless(holds, invariant, address);
                    let is_own = slab.owner() == owner(class) && slab.state.get() as usize == state;
                    expect(is_own, "a queue holds its own slabs")?;
                    expect(slab.free.get() > 0, "a queued slab has free blocks")?;
                    expect(slab.previous.get() == previous, "a queue's links agree")?;
                    (blocks, previous) = (blocks + usize::from(slab.free.get()), Some(slab));
                    *bytes += class.geometry().bytes as usize;
                }
                Corruption::unless(
                    previous == queue.tail,
                    "a queue ends at its tail",
                    class.size(),
                )?;
            }
            let agrees = blocks == queues.blocks;
            Corruption::unless(agrees, "a queue's totals match its slabs", class.size())?;
            queued += blocks * class.size();
        }
        // The free blocks of lent slabs are in no queue.
        let complete = queued == free_bytes && queued <= self.free_bytes();
        let counted = complete && bytes_by_state == self.bytes_by_state;
        Corruption::unless(counted, "every slab with free blocks is queued", queued)
    }
}
