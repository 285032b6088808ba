//! Two pools on one chunk pool over a byte buffer, and a record of the blocks that are out.

use std::cell::Cell;
use std::collections::BTreeMap;
use std::mem::MaybeUninit;
use std::vec::Vec;

use crate::chunk::{ChunkPool, Span};
use crate::fault::Corruption;
use crate::os::memory::{self, PageRange};
use crate::slab::class::GRANULE;
use crate::slab::run::LentRun;
use crate::slab::{Block, Descriptor, SizeClass, Slab, SlabPool};

const PAGE: usize = 4096;
const SPACE: usize = 64 << 20;

pub(super) struct Bench {
    chunks: ChunkPool,
    space: PageRange,
    /// One for each granule. They are used again as they were left, as the heap's are.
    descriptors: PageRange,
    pools: [SlabPool; 2],
    /// The pool and class of each slab, by address.
    slabs: BTreeMap<usize, (usize, SizeClass)>,
    /// By class. Each holds its own address in its first and last words.
    out: Vec<Vec<Block>>,
    /// The runs that are out to be purged, each with its pool.
    lent: Vec<(usize, LentRun)>,
}

fn owner(pool: usize, class: SizeClass) -> u16 {
    (pool << 8 | class.index()) as u16
}

fn slab_start(block: Block, class: SizeClass) -> usize {
    block.addr().get() & !(class.geometry().bytes as usize - 1)
}

fn ends(block: Block, class: SizeClass) -> [*mut Block; 2] {
    [0, class.size() - size_of::<Block>()].map(|offset| block.as_ptr().wrapping_add(offset).cast())
}

std::thread_local! {
    /// The space and the descriptors of this thread's bench.
    static MEMORY: Cell<Option<(PageRange, PageRange)>> = const { Cell::new(None) };
}

fn describe(address: usize) -> Option<Slab> {
    let (space, descriptors) = MEMORY.get()?;
    assert!((space.address()..space.end()).contains(&address));
    let index = (address - space.address()) / GRANULE;
    // SAFETY: there is a descriptor for each granule, which starts as zeros and outlives the pools.
    Some(unsafe { Slab::new(descriptors.start.cast::<Descriptor>().add(index)) })
}

impl Bench {
    pub(super) fn new() -> Self {
        let (mut chunks, space) = (ChunkPool::new(), memory::map(0, SPACE).unwrap());
        // SAFETY: the range is fresh.
        unsafe { chunks.add(space) };
        let descriptors = memory::map(0, SPACE / GRANULE * size_of::<Descriptor>()).unwrap();
        MEMORY.set(Some((space, descriptors)));
        Self {
            lent: Vec::new(),
            chunks,
            space,
            descriptors,
            pools: [SlabPool::new(), SlabPool::new()],
            slabs: BTreeMap::new(),
            out: std::vec![Vec::new(); SizeClass::END],
        }
    }

    pub(super) fn slabs(&self) -> usize {
        self.slabs.len()
    }

    pub(super) fn available(&self, pool: usize, class: SizeClass) -> usize {
        self.pools[pool].available(class)
    }

    pub(super) fn out(&self, class: SizeClass) -> &[Block] {
        &self.out[class.index()]
    }

    pub(super) fn descriptor_of(&self, block: Block) -> Slab {
        let (&start, _) = self.slabs.range(..=block.addr().get()).next_back().unwrap();
        describe(start).unwrap()
    }

    pub(super) fn take(&mut self, pool: usize, class: SizeClass, count: usize) {
        while self.available(pool, class) < count {
            let tile = class.geometry().tile();
            let chunk = self.chunks.allocate(tile, pool as u8).unwrap().chunk();
            let slab = describe(chunk.address()).unwrap();
            // SAFETY: the tile is fresh, and this is its descriptor.
            unsafe { self.pools[pool].add(class, chunk, slab, owner(pool, class)) };
            self.slabs.insert(chunk.address(), (pool, class));
        }
        let mut slots = std::vec![MaybeUninit::new(Block::dangling()); count];
        // SAFETY: that many are available.
        unsafe { self.pools[pool].take(class, &mut slots) };
        for slot in slots {
            // SAFETY: each slot was given a value above.
            let block = unsafe { slot.assume_init() };
            assert_eq!(
                self.slabs.get(&slab_start(block, class)),
                Some(&(pool, class))
            );
            assert!(class.geometry().index_at(block.addr().get()).is_some());
            // SAFETY: the block is one of a slab of this class.
            (ends(block, class).iter()).for_each(|end| unsafe { end.write(block) });
            self.out[class.index()].push(block);
        }
    }

    /// Reorders the blocks that are out, unless `stride` is 0.
    pub(super) fn shuffle(&mut self, class: SizeClass, stride: usize) {
        let out = &mut self.out[class.index()];
        (0..out.len())
            .filter(|_| stride > 0)
            .for_each(|index| out.swap(index, stride * 7919 % (index + 1)));
    }

    /// Offers `pool` the blocks at the `chosen` places. It must keep exactly its own.
    pub(super) fn give(&mut self, pool: usize, class: SizeClass, chosen: impl Fn(usize) -> bool) {
        let (mut batch, mut kept) = (Vec::new(), Vec::new());
        for (index, &block) in self.out(class).iter().enumerate() {
            // SAFETY: the block is out.
            let contents = ends(block, class).map(|end| unsafe { end.read() });
            assert_eq!(contents, [block; 2]);
            if chosen(index) { &mut batch } else { &mut kept }.push(block);
        }
        let mut expected = batch.clone();
        expected.retain(|&block| self.slabs[&slab_start(block, class)].0 != pool);
        let retire = |slabs: &mut SlabPool, slab: Slab| {
            assert_eq!(self.slabs.remove(&slab.start().addr()), Some((pool, class)));
            // SAFETY: the slab has just left that pool.
            unsafe { slabs.free_slab(&mut self.chunks, describe, slab, class) };
        };
        let owner = owner(pool, class);
        // SAFETY: the blocks were out, and only those that come back are used again.
        let left = unsafe { self.pools[pool].give(class, owner, &mut batch, describe, retire) };
        batch.truncate(left);
        kept.extend(&batch);
        batch.sort_unstable();
        expected.sort_unstable();
        assert_eq!(batch, expected);
        self.out[class.index()] = kept;
    }

    /// Lends a run of `pool` out, if it has a sparse slab. Returns how many pages may be purged.
    pub(super) fn lend(&mut self, pool: usize) -> Option<usize> {
        // SAFETY: the pool's slabs are these chunks, with a role of their own.
        let run = unsafe { self.pools[pool].lend_run(&mut self.chunks, describe, PAGE) }?;
        let pages = run.pages.stretches().map(|span| span.length() / PAGE).sum();
        self.lent.push((pool, run));
        Some(pages)
    }

    /// Spoils the pages of each run that is lent, and takes it back.
    pub(super) fn restore(&mut self) {
        for (pool, run) in std::mem::take(&mut self.lent) {
            let retire = |slabs: &mut SlabPool, slab: Slab, class| {
                assert_eq!(self.slabs.remove(&slab.start().addr()), Some((pool, class)));
                // SAFETY: the slab has just left that pool.
                unsafe { slabs.free_slab(&mut self.chunks, describe, slab, class) };
            };
            // SAFETY: the pages hold nothing in use, and the run was lent by this pool.
            unsafe {
                run.pages.stretches().for_each(|span| run.chunk.zero(span));
                self.pools[pool].restore_run(run.chunk, describe, retire);
            }
        }
    }

    /// Cleans every free chunk, so that runs may take them in as gaps.
    pub(super) fn purge_chunks(&mut self) {
        while let Some(surplus) = self.chunks.take_surplus(0, 2) {
            // SAFETY: the chunk is lent, and is all zeros when it goes back.
            unsafe {
                surplus.chunk.zero(surplus.dirty);
                self.chunks.restore(surplus.chunk, Span::EMPTY);
            }
        }
    }

    /// Frees the gaps of the runs that are not lent. Returns how many bytes those were.
    pub(super) fn free_gaps(&mut self) -> usize {
        let before = self.chunks.occupied();
        for (start, (pool, _)) in self.slabs.clone() {
            let span = Span::new(start, start + GRANULE);
            // SAFETY: the one slab that starts in the span is that pool's.
            unsafe { self.pools[pool].free_gaps(&mut self.chunks, describe, span) };
        }
        before - self.chunks.occupied()
    }

    pub(super) fn try_check(&self) -> Result<(), Corruption> {
        let mut free = [0; 2];
        self.chunks.check(|chunk| {
            let extent = Span::new(chunk.address(), chunk.address() + chunk.size());
            for (&start, &(pool, class)) in self.slabs.range(extent.start..extent.end) {
                free[pool] += describe(start).unwrap().check(chunk, start, class)?;
            }
            Ok(())
        })?;
        (0..2).try_for_each(|pool| self.pools[pool].check(free[pool], |class| owner(pool, class)))
    }

    /// Runs the checkers, and accounts for every byte of every slab.
    pub(super) fn check(&self) {
        self.try_check().unwrap();
        let mut bytes = 0;
        for class in SizeClass::all().filter(|class| !class.is_medium()) {
            let mut out = self.out(class).to_vec();
            out.sort_unstable();
            assert!(out.is_sorted_by(|a, b| a < b), "a block is out twice");
            bytes += out.len() * class.size();
            out.dedup_by_key(|block| slab_start(*block, class));
            let slabs = self.slabs.values().filter(|slab| slab.1 == class).count();
            let is_right = slabs == out.len() || slabs > out.len() && !self.lent.is_empty();
            assert!(
                is_right,
                "exactly the empty slabs are retired, once they are back"
            );
        }
        let spare = self
            .pools
            .iter()
            .map(|pool| pool.free_bytes() + pool.slack_bytes());
        let total = self
            .slabs
            .values()
            .map(|slab| slab.1.geometry().bytes as usize);
        let gaps: usize = self.pools.iter().map(SlabPool::gap_bytes).sum();
        assert_eq!(bytes + spare.sum::<usize>(), gaps + total.sum::<usize>());
    }
}

impl Drop for Bench {
    fn drop(&mut self) {
        // SAFETY: the pools go with their memory.
        unsafe { (memory::unmap(self.space), memory::unmap(self.descriptors)) };
    }
}
