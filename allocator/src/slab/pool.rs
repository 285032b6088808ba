//! The pool that knows which slabs have blocks to spare.
//!
//! Blocks leave and come back in batches. Each class has three queues, and refills from its fullest
//! slabs first, so that the emptier ones may drain. Once all of a slab's blocks are free, it leaves
//! the pool. Queues are first in, first out, which gives a slab time to gather frees.

use core::mem::{MaybeUninit, offset_of};
use core::sync::atomic::Ordering::Relaxed;

use super::class::SizeClass;
use super::descriptor::{Block, Slab, State};
use crate::chunk::Chunk;
use crate::fault::Fault;

#[derive(Clone, Copy)]
pub(super) struct Queue {
    pub(super) head: Option<Slab>,
    pub(super) tail: Option<Slab>,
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

/// The slabs of one class that have free blocks.
pub(super) struct Queues {
    /// Free blocks in all of them.
    pub(super) blocks: usize,
    /// How many slabs the class has, full ones too.
    slabs: u32,
    /// By [`State`].
    pub(super) by_state: [Queue; 3],
}

/// Zero bytes are an empty pool.
pub(crate) struct SlabPool {
    /// In free blocks.
    free_bytes: usize,
    /// In slab heads, which no block can use, and in the gaps of runs.
    pub(super) slack_bytes: usize,
    /// In the gaps of runs.
    pub(super) gap_bytes: usize,
    /// The sum of its slabs' `purged_pages`.
    pub(super) purged_pages: usize,
    /// The sizes of the slabs in each queue's [`State`], added up over all classes.
    pub(super) bytes_by_state: [usize; 3],
    /// The least that the sparse slabs have come to since [`Self::take_unused`].
    unused: usize,
    pub(super) classes: [Queues; SizeClass::SLAB_END],
}

// SAFETY: a pool owns its slabs' descriptors, and nothing in them is tied to a thread.
unsafe impl Send for SlabPool {}

impl SlabPool {
    /// Where its counters are, for the directory.
    pub(crate) const GAPS_OFFSET: usize = offset_of!(Self, gap_bytes);
    pub(crate) const PURGED_PAGES_OFFSET: usize = offset_of!(Self, purged_pages);

    /// Where the number of slabs of `class` is, and that of their free blocks.
    pub(crate) const fn count_offsets(class: SizeClass) -> [usize; 2] {
        let queues = offset_of!(Self, classes) + class.slab_index() * size_of::<Queues>();
        [
            queues + offset_of!(Queues, slabs),
            queues + offset_of!(Queues, blocks),
        ]
    }

    #[cfg(test)]
    pub(crate) fn new() -> Self {
        // SAFETY: each field is a number or an optional pointer, and all zeros is the empty pool.
        unsafe { core::mem::zeroed() }
    }

    #[inline]
    pub(crate) fn free_bytes(&self) -> usize {
        self.free_bytes
    }

    /// About how many of the free bytes are resident.
    #[inline]
    pub(crate) fn resident_free_bytes(&self) -> usize {
        (self.free_bytes).saturating_sub(self.bytes_by_state[State::Purged as usize])
    }

    /// About how much of its chunks has been purged: gaps, and slabs that have few blocks in use.
    #[inline]
    pub(crate) fn purged_bytes(&self) -> usize {
        self.gap_bytes + self.bytes_by_state[State::Purged as usize]
    }

    pub(crate) fn slack_bytes(&self) -> usize {
        self.slack_bytes
    }

    /// The sizes of the sparse slabs that have not been purged.
    #[inline]
    pub(crate) fn sparse_bytes(&self) -> usize {
        self.bytes_by_state[State::Sparse as usize]
    }

    /// How many bytes of sparse slabs no allocation has needed since the last call.
    pub(crate) fn take_unused(&mut self) -> usize {
        let sparse = self.sparse_bytes();
        core::mem::replace(&mut self.unused, sparse).min(sparse)
    }

    /// How many blocks of `class` can be taken.
    #[inline]
    pub(crate) fn available(&self, class: SizeClass) -> usize {
        debug_assert!(!class.is_medium());
        self.classes[class.slab_index()].blocks
    }

    /// Moves `slab`, which is of `class`, to the queue for `state`.
    #[inline(always)]
    pub(super) fn set_state(&mut self, class: SizeClass, slab: Slab, state: State) {
        let (queues, bytes) = (
            &mut self.classes[class.slab_index()],
            class.geometry().bytes,
        );
        let old = slab.state.replace(state) as usize;
        if let Some(queue) = queues.by_state.get_mut(old) {
            queue.remove(slab);
            self.bytes_by_state[old] -= bytes as usize;
            self.unused = self.unused.min(self.bytes_by_state[State::Sparse as usize]);
        }
        if let Some(queue) = queues.by_state.get_mut(state as usize) {
            queue.push(slab);
            self.bytes_by_state[state as usize] += bytes as usize;
        }
    }

    /// Makes `chunk` a slab of `class`. `owner` has the class in its low byte, and names this pool.
    ///
    /// # Safety
    /// `chunk` is an unused tile of the class's geometry, and `slab` is its descriptor alone.
    pub(crate) unsafe fn add(&mut self, class: SizeClass, chunk: Chunk, slab: Slab, owner: u16) {
        let geometry = class.geometry();
        debug_assert!(slab.owner() == 0 && chunk.address().is_multiple_of(geometry.bytes as usize));
        slab.open(chunk.start(), geometry, owner);
        debug_assert!(slab.class() == Some(class));
        self.free_bytes += usize::from(geometry.capacity) * geometry.block as usize;
        self.slack_bytes += geometry.first as usize;
        self.classes[class.slab_index()].slabs += 1;
        self.classes[class.slab_index()].blocks += usize::from(geometry.capacity);
        self.set_state(class, slab, State::Sparse);
    }

    /// Fills `slots` with blocks of `class`.
    ///
    /// # Safety
    /// At least that many are [`available`](Self::available).
    #[inline]
    pub(crate) unsafe fn take(&mut self, class: SizeClass, mut slots: &mut [MaybeUninit<Block>]) {
        debug_assert!(slots.len() <= self.available(class));
        let (geometry, index) = (class.geometry(), class.slab_index());
        self.free_bytes -= slots.len() * geometry.block as usize;
        self.classes[index].blocks -= slots.len();
        for state in [State::Dense, State::Sparse, State::Purged] {
            while let Some(slab) = self.classes[index].by_state[state as usize].head {
                let count = usize::from(slab.free.get()).min(slots.len());
                let (now, later) = slots.split_at_mut(count);
                self.purged_pages -= usize::from(slab.purged_pages.take());
                // SAFETY: the slab is of this class, and has that many free blocks.
                unsafe { slab.take(geometry, now) };
                if slab.free.get() == 0 {
                    self.set_state(class, slab, State::Full);
                }
                slots = later;
                if slots.is_empty() {
                    return;
                }
            }
        }
    }

    /// Takes back those of `blocks` whose slab is `owner`'s. Each slab that empties leaves the pool,
    /// and is passed to `retire`. The other blocks are moved to the front; returns how many they are.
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
        mut retire: impl FnMut(&mut Self, Slab),
    ) -> usize {
        let geometry = *class.geometry();
        let (bytes, capacity) = (geometry.bytes as usize, usize::from(geometry.capacity));
        let (mut next, mut remote) = (0, 0);
        // Counted beforehand, so that a slab that leaves can take its blocks off the counts.
        self.count_free(class, blocks.len().cast_signed());
        while let Some(&block) = blocks.get(next) {
            let start = block.addr().get() & !(bytes - 1);
            let Some(slab) = describe(start).filter(|slab| slab.owner() == owner) else {
                blocks.swap(remote.min(next), next);
                (remote, next) = (remote + 1, next + 1);
                continue;
            };
            // Neighbours tend to be freed together, so stay with the slab while they are.
            let (from, first) = (next, start + geometry.first as usize);
            while let Some(address) = blocks.get(next).map(|block| block.addr().get())
                && let Some(index) = geometry.index_past_first(address.wrapping_sub(first))
            {
                if !slab.mark_free(index) {
                    Fault::DoubleFree.stop(address);
                }
                next += 1;
            }
            if next == from {
                Fault::InteriorPointer.stop(block.addr().get());
            }
            let free = usize::from(slab.free.get()) + (next - from);
            debug_assert!(free <= capacity);
            slab.free.set(free as u16);
            if free as u16 >= geometry.changes_at[slab.state.get() as usize]
                && self.requeue(class, slab, next - from)
            {
                retire(self, slab);
            }
        }
        self.count_free(class, -remote.cast_signed());
        remote
    }

    /// Moves `slab`, which has just got `gained` blocks back, to where it now belongs. True if that is
    /// out of the pool.
    #[inline(never)]
    fn requeue(&mut self, class: SizeClass, slab: Slab, gained: usize) -> bool {
        let (free, geometry) = (slab.free.get(), class.geometry());
        if slab.state.get() == State::Lent {
            self.classes[class.slab_index()].blocks -= gained;
        } else if free < geometry.sparse_from {
            self.set_state(class, slab, State::Dense);
        } else if free < geometry.capacity {
            self.set_state(class, slab, State::Sparse);
        } else {
            self.remove(class, slab);
            return true;
        }
        false
    }

    #[inline(always)]
    fn count_free(&mut self, class: SizeClass, blocks: isize) {
        let count = &mut self.classes[class.slab_index()].blocks;
        *count = count.wrapping_add_signed(blocks);
        let bytes = blocks * class.geometry().block as isize;
        self.free_bytes = self.free_bytes.wrapping_add_signed(bytes);
    }

    /// Forgets `slab`, all of whose blocks are free and counted.
    #[inline]
    pub(super) fn remove(&mut self, class: SizeClass, slab: Slab) {
        self.set_state(class, slab, State::Full);
        self.count_free(class, -(slab.free.get() as isize));
        self.slack_bytes -= class.geometry().first as usize;
        self.classes[class.slab_index()].slabs -= 1;
        self.purged_pages -= usize::from(slab.purged_pages.take());
        slab.owner.store(0, Relaxed);
    }
}
