//! Two pools on one chunk pool over a byte buffer, and a record of the blocks that are out.

use std::collections::BTreeMap;
use std::mem::MaybeUninit;
use std::vec::Vec;

use crate::chunk::{Chunk, ChunkPool};
use crate::fault::Corruption;
use crate::os::memory::{self, PageRange};
use crate::slab::class::GRANULE;
use crate::slab::{Block, Descriptor, SizeClass, Slab, SlabPool};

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

fn describe(space: PageRange, descriptors: PageRange, address: usize) -> Slab {
    assert!((space.address()..space.end()).contains(&address));
    let index = (address - space.address()) / GRANULE;
    // SAFETY: there is a descriptor for each granule, which starts as zeros and outlives the pools.
    unsafe { Slab::new(descriptors.start.cast::<Descriptor>().add(index)) }
}

impl Bench {
    pub(super) fn new() -> Self {
        let (mut chunks, space) = (ChunkPool::new(), memory::map(0, SPACE).unwrap());
        // SAFETY: the range is fresh.
        unsafe { chunks.add(space) };
        Self {
            chunks,
            space,
            descriptors: memory::map(0, SPACE / GRANULE * size_of::<Descriptor>()).unwrap(),
            pools: [SlabPool::new(), SlabPool::new()],
            slabs: BTreeMap::new(),
            out: std::vec![Vec::new(); SizeClass::SMALL_END],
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
        describe(self.space, self.descriptors, start)
    }

    pub(super) fn take(&mut self, pool: usize, class: SizeClass, count: usize) {
        while self.available(pool, class) < count {
            let tile = class.geometry().tile();
            let chunk = self.chunks.allocate(tile, 0).unwrap().chunk();
            let slab = describe(self.space, self.descriptors, chunk.address());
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
        let describe = |start| Some(describe(self.space, self.descriptors, start));
        let retire = |chunk: Chunk| {
            assert_eq!(self.slabs.remove(&chunk.address()), Some((pool, class)));
            // SAFETY: the chunk was a slab until now.
            unsafe { self.chunks.free(chunk) };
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

    pub(super) fn try_check(&self) -> Result<(), Corruption> {
        let mut free = [0; 2];
        self.chunks.check(|chunk| {
            let (pool, class) = self.slabs[&chunk.address()];
            let slab = describe(self.space, self.descriptors, chunk.address());
            free[pool] += slab.check(chunk, class)?;
            Ok(())
        })?;
        (0..2).try_for_each(|pool| self.pools[pool].check(free[pool], |class| owner(pool, class)))
    }

    /// Runs the checkers, and accounts for every byte of every slab.
    pub(super) fn check(&self) {
        self.try_check().unwrap();
        let mut bytes = 0;
        for class in SizeClass::all().filter(|class| class.is_small()) {
            let mut out = self.out(class).to_vec();
            out.sort_unstable();
            assert!(out.is_sorted_by(|a, b| a < b), "a block is out twice");
            bytes += out.len() * class.size();
            out.dedup_by_key(|block| slab_start(*block, class));
            let slabs = self.slabs.values().filter(|slab| slab.1 == class).count();
            assert_eq!(slabs, out.len(), "exactly the empty slabs are retired");
        }
        let spare = self
            .pools
            .iter()
            .map(|pool| pool.free_bytes() + pool.slack_bytes());
        let total = self
            .slabs
            .values()
            .map(|slab| slab.1.geometry().bytes as usize);
        assert_eq!(bytes + spare.sum::<usize>(), total.sum());
    }
}

impl Drop for Bench {
    fn drop(&mut self) {
        // SAFETY: the pools go with their memory.
        unsafe { (memory::unmap(self.space), memory::unmap(self.descriptors)) };
    }
}
