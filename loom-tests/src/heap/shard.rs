//! One arena with one slab: the real lock, pool, depot and count of threads.
//!
//! The heap joins these through its statics, which loom cannot have, so the few lines that choose
//! between depot and slab are written again here. The program's bytes in each block are a loom
//! cell, so a block that changes hands without an ordering, or is out twice, is reported.

use std::alloc::{self, Layout};
use std::mem::MaybeUninit;
use std::ptr::NonNull;

use super::depot::Depot;
use super::headcount::Headcount;
use crate::arena::Chunk;
use crate::slab::class::SMALL_LIMIT;
use crate::slab::{Block, Descriptor, Pool, SizeClass, Slab};
use crate::sync::{Lock, UnsafeCell};

const CLASS: SizeClass = SizeClass::small(SMALL_LIMIT);
const OWNER: u16 = 1;
/// A third block has to go past the depot.
const DEPOT_CAPACITY: usize = 2;

/// Zeros, freed when this drops.
struct Memory(NonNull<u8>, Layout);

impl Memory {
    fn new(size: usize) -> Self {
        let layout = Layout::from_size_align(size, size.next_power_of_two()).unwrap();
        // SAFETY: no size here is 0.
        Self(
            NonNull::new(unsafe { alloc::alloc_zeroed(layout) }).unwrap(),
            layout,
        )
    }
}

impl Drop for Memory {
    fn drop(&mut self) {
        // SAFETY: it was allocated with this layout.
        unsafe { alloc::dealloc(self.0.as_ptr(), self.1) }
    }
}

struct Stock {
    pool: Pool,
    depot: Depot,
    has_slab: bool,
}

pub(super) struct Shard {
    pub(super) threads: Headcount,
    stock: Lock<Stock>,
    /// Whether the program has each block.
    is_live: Vec<UnsafeCell<bool>>,
    tile: Memory,
    descriptor: Memory,
    _depot_storage: Memory,
}

// SAFETY: loom checks each access to what the threads share.
unsafe impl Send for Shard {}
// SAFETY: as above.
unsafe impl Sync for Shard {}

impl Shard {
    /// An arena whose one thread is the caller.
    pub(super) fn new() -> Self {
        let (mut depot, storage) = (
            Depot::new(),
            Memory::new(DEPOT_CAPACITY * size_of::<Block>()),
        );
        // SAFETY: the storage has room for that many, and lives as long as the depot.
        unsafe { depot.house(storage.0, DEPOT_CAPACITY as u32) };
        let (pool, geometry, threads) = (Pool::new(), CLASS.geometry(), Headcount::new());
        assert!(threads.enter_if_vacant());
        Self {
            threads,
            stock: Lock::new(Stock {
                pool,
                depot,
                has_slab: false,
            }),
            is_live: (0..geometry.capacity)
                .map(|_| UnsafeCell::new(false))
                .collect(),
            tile: Memory::new(geometry.bytes as usize),
            descriptor: Memory::new(size_of::<Descriptor>()),
            _depot_storage: storage,
        }
    }

    fn slab(&self) -> Slab {
        // SAFETY: it starts as zeros, and lives as long as the pool.
        unsafe { Slab::new(self.descriptor.0.cast()) }
    }

    /// The program writes to `block`, which it has just got or is about to free.
    fn set_live(&self, block: Block, live: bool) {
        let index = CLASS.geometry().index_at(block.addr().get()).unwrap();
        // SAFETY: loom checks the order of the accesses.
        let before = self.is_live[index].with_mut(|is_live| unsafe { is_live.replace(live) });
        assert_ne!(before, live, "a block is out twice");
    }

    /// Takes `count` blocks, from the depot first, as a thread does whose bin is empty.
    pub(super) fn allocate(&self, count: usize) -> Vec<Block> {
        let mut slots = vec![MaybeUninit::uninit(); count];
        let mut stock = self.stock.lock();
        let deposited = stock.depot.take(&mut slots);
        if !std::mem::replace(&mut stock.has_slab, true) {
            // SAFETY: the tile is unused, and this is its descriptor.
            unsafe { (stock.pool).add(CLASS, Chunk::at(self.tile.0), self.slab(), OWNER) };
        }
        stock.pool.take(CLASS, &mut slots[deposited..]);
        drop(stock);
        // SAFETY: the slab has more blocks than any model takes, so each slot was filled.
        let blocks = slots.iter().map(|slot| unsafe { slot.assume_init() });
        blocks
            .inspect(|&block| self.set_live(block, true))
            .collect()
    }

    /// Frees `blocks` as a thread of another arena does: to the depot, if a thread will want them.
    pub(super) fn free_remotely(&self, mut blocks: Vec<Block>) {
        blocks.iter().for_each(|&block| self.set_live(block, false));
        let wanted = self.threads.get() > 0;
        let mut stock = self.stock.lock();
        if !(wanted && stock.depot.put(&blocks)) {
            self.release(&mut stock, &mut blocks);
        }
    }

    /// Frees `blocks` into their slab, as the arena's own thread does.
    pub(super) fn free(&self, mut blocks: Vec<Block>) {
        blocks.iter().for_each(|&block| self.set_live(block, false));
        self.release(&mut self.stock.lock(), &mut blocks);
    }

    fn release(&self, stock: &mut Stock, blocks: &mut [Block]) {
        let retire = |_| assert!(std::mem::take(&mut stock.has_slab), "retired twice");
        // SAFETY: the blocks were out, and their holder has given them up.
        let left =
            unsafe { (stock.pool).give(CLASS, OWNER, blocks, |_| Some(self.slab()), retire) };
        assert_eq!(left, 0, "the slab was retired with a block out");
    }

    /// Empties the depot into the slab, with the lock let go in between, as trimming does.
    pub(super) fn sweep(&self) {
        let mut slots = [MaybeUninit::uninit(); DEPOT_CAPACITY];
        let count = self.stock.lock().depot.take(&mut slots);
        if count > 0 {
            // SAFETY: that many slots were filled.
            let blocks = slots[..count]
                .iter()
                .map(|slot| unsafe { slot.assume_init() });
            self.release(&mut self.stock.lock(), &mut blocks.collect::<Vec<_>>());
        }
    }

    /// Once every block is freed, a sweep must leave no slab.
    pub(super) fn assert_nothing_is_lost(&self) {
        self.sweep();
        let stock = self.stock.lock();
        assert!(!stock.has_slab, "a block was lost");
        stock.pool.check(0, |_| OWNER).unwrap();
    }
}
