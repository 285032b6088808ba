//! The pool that knows which slabs have blocks to spare.
//!
//! Blocks leave and come back in batches. A slab is in its class's queue exactly when some of its
//! blocks are free; once all are, it leaves the pool. Queues are first in, first out, which gives
//! a slab time to gather frees before it is used again.

use core::mem::MaybeUninit;
use core::sync::atomic::Ordering::Relaxed;

use super::class::SizeClass;
use super::descriptor::{Block, Slab};
use crate::chunk::Chunk;
use crate::fault::Fault;

#[derive(Clone, Copy)]
pub(super) struct Queue {
    pub(super) head: Option<Slab>,
    pub(super) tail: Option<Slab>,
    /// Free blocks in all its slabs.
    pub(super) blocks: usize,
}

impl Queue {
    #[inline]
    fn push(&mut self, slab: Slab) {
        slab.next.set(None);
        slab.previous.set(self.tail);
        match self.tail.replace(slab) {
            Some(tail) => tail.next.set(Some(slab)),
            None => self.head = Some(slab),
        }
    }

    #[inline]
    fn remove(&mut self, slab: Slab) {
        let (next, previous) = (slab.next.get(), slab.previous.get());
        match next {
            Some(next) => next.previous.set(previous),
            None => self.tail = previous,
        }
        match previous {
            Some(previous) => previous.next.set(next),
            None => self.head = next,
        }
    }
}

/// Zero bytes are an empty pool.
pub(crate) struct SlabPool {
    /// In free blocks.
    free_bytes: usize,
    /// In slab heads, which no block can use.
    slack_bytes: usize,
    pub(super) queues: [Queue; SizeClass::SMALL_END],
}

// SAFETY: a pool owns its slabs' descriptors, and nothing in them is tied to a thread.
unsafe impl Send for SlabPool {}

impl SlabPool {
    #[cfg(test)]
    pub(crate) fn new() -> Self {
        // SAFETY: each field is a number or an optional pointer, and all zeros is the empty pool.
        unsafe { core::mem::zeroed() }
    }

    #[inline]
    pub(crate) fn free_bytes(&self) -> usize {
        self.free_bytes
    }

    pub(crate) fn slack_bytes(&self) -> usize {
        self.slack_bytes
    }

    #[inline]
    fn queue(&mut self, class: SizeClass) -> &mut Queue {
        &mut self.queues[class.index().min(SizeClass::SMALL_END - 1)]
    }

    /// How many blocks of the small `class` can be taken.
    #[inline]
    pub(crate) fn available(&self, class: SizeClass) -> usize {
        (self.queues.get(class.index())).map_or(0, |queue| queue.blocks)
    }

    /// Makes `chunk` a slab of `class`. `owner` is not 0, and names this pool and that class.
    ///
    /// # Safety
    /// `chunk` is an unused tile of the class's geometry, and `slab` is its descriptor alone.
    pub(crate) unsafe fn add(&mut self, class: SizeClass, chunk: Chunk, slab: Slab, owner: u16) {
        let geometry = class.geometry();
        debug_assert!(class.is_small() && owner != 0 && slab.owner() == 0);
        debug_assert!(chunk.address().is_multiple_of(geometry.bytes as usize));
        slab.open(chunk.start(), geometry, owner);
        self.free_bytes += usize::from(geometry.capacity) * usize::from(geometry.block);
        self.slack_bytes += usize::from(geometry.first);
        let queue = self.queue(class);
        queue.blocks += usize::from(geometry.capacity);
        queue.push(slab);
    }

    /// Fills `slots` with blocks of `class`.
    ///
    /// # Safety
    /// At least that many are [`available`](Self::available).
    #[inline]
    pub(crate) unsafe fn take(&mut self, class: SizeClass, mut slots: &mut [MaybeUninit<Block>]) {
        debug_assert!(slots.len() <= self.available(class));
        let geometry = class.geometry();
        self.free_bytes -= slots.len() * usize::from(geometry.block);
        let queue = self.queue(class);
        queue.blocks -= slots.len();
        while let Some(slab) = queue.head.filter(|_| !slots.is_empty()) {
            let count = usize::from(slab.free.get()).min(slots.len());
            let (now, later) = slots.split_at_mut(count);
            // SAFETY: the slab is of this class, and has that many free blocks.
            unsafe { slab.take(geometry, now) };
            if slab.free.get() == 0 {
                queue.remove(slab);
            }
            slots = later;
        }
    }

    /// Takes back those of `blocks` whose slab is `owner`'s, and passes the chunk of each slab that
    /// empties to `retire`. The others are moved to the front; returns how many they are.
    /// `describe` finds the descriptor for the address at which a slab starts.
    ///
    /// # Safety
    /// Each block was taken from some pool for `class`, and is not used again.
    #[inline]
    pub(crate) unsafe fn give(
        &mut self,
        class: SizeClass,
        owner: u16,
        blocks: &mut [Block],
        describe: impl Fn(usize) -> Option<Slab>,
        mut retire: impl FnMut(Chunk),
    ) -> usize {
        let geometry = *class.geometry();
        let (bytes, capacity) = (geometry.bytes as usize, usize::from(geometry.capacity));
        let queue = self.queue(class);
        let (mut next, mut remote, mut retired) = (0, 0, 0);
        while let Some(&block) = blocks.get(next) {
            let start = block.addr().get() & !(bytes - 1);
            let Some(slab) = describe(start).filter(|slab| slab.owner() == owner) else {
                blocks.swap(remote.min(next), next);
                (remote, next) = (remote + 1, next + 1);
                continue;
            };
            // Neighbours tend to be freed together, so stay with the slab while they are.
            let (run, first) = (next, start + usize::from(geometry.first));
            while let Some(address) = blocks.get(next).map(|block| block.addr().get())
                && let Some(index) = geometry.index_past_first(address.wrapping_sub(first))
            {
                if !slab.mark_free(index) {
                    Fault::DoubleFree.stop(address);
                }
                next += 1;
            }
            if next == run {
                Fault::InteriorPointer.stop(block.addr().get());
            }
            let before = usize::from(slab.free.get());
            let free = before + (next - run);
            debug_assert!(free <= capacity);
            slab.free.set(free as u16);
            if before == 0 {
                queue.push(slab);
            }
            if free == capacity {
                queue.remove(slab);
                slab.owner.store(0, Relaxed);
                retired += 1;
                // SAFETY: the slab's chunk starts at the aligned address below its blocks.
                retire(unsafe { Chunk::at(block.byte_sub(block.addr().get() - start)) });
            }
        }
        let (gained, lost) = (blocks.len() - remote, retired * capacity);
        queue.blocks = queue.blocks + gained - lost;
        let size = usize::from(geometry.block);
        self.free_bytes = self.free_bytes + gained * size - lost * size;
        self.slack_bytes -= retired * usize::from(geometry.first);
        remote
    }
}
