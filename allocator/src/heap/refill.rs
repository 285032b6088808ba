//! Blocks that have a class, when the thread's bin has none.

use core::mem::MaybeUninit;
use core::sync::atomic::Ordering::Relaxed;

use super::affinity::arena_of;
use super::draw::{self, draw};
use super::shard::Shard;
use super::stock::Stock;
use super::{guard, role, watch};
use crate::arena::{Allocation, Chunk};
use crate::slab::{Block, SizeClass};
use crate::thread::{Bin, Cache, Pace};

/// Small bins may outgrow their usual capacities by this much, plus a share of their arena.
const STRETCH: usize = 2 << 20;

/// Takes a block of the middle `class` from its bin.
#[inline(always)]
pub(super) fn pop_middle(cache: &Cache, class: SizeClass) -> Option<Block> {
    let block = cache.bin(class).pop()?;
    let room = &cache.middle_room;
    room.set(room.get().wrapping_add(class.size() as isize));
    // SAFETY: a middle block is that of a chunk.
    unsafe { Chunk::of_block(block) }.set_role(role::live(class));
    Some(block)
}

/// Refills the bin of the small `class`, and takes a block.
#[inline(never)]
pub(super) fn small(cache: &Cache, class: SizeClass) -> Option<Block> {
    let bin = cache.bin(class);
    let (batch, too_small) = bin.pace.run_dry(class);
    if bin.capacity() < batch * 2 {
        resize(cache, bin, Pace::next_capacity(class, bin.capacity()));
    } else if too_small {
        stretch(cache, class);
    }
    let take = |stock: &mut Stock| {
        // An event handler may have filled the bin meanwhile, or taken its storage away.
        let most = (bin.capacity() / 2).saturating_sub(bin.length());
        if most == 0 {
            return bin.pop().or_else(|| take_one(stock, class));
        }
        let deposited = stock.depots[class.index()].length();
        // SAFETY: both sources fill as many slots as they have blocks for, from this class.
        unsafe {
            if deposited > 0 {
                bin.fill(deposited.min(most), |slots| {
                    _ = stock.withdraw(class, slots)
                });
            } else {
                let count = stock.stock_up(class).min(batch).min(most);
                bin.fill(count, |slots| stock.pool.take(class, slots));
            }
        }
        bin.pop()
    };
    draw(arena_of(cache), || Stock::request_for(class), take)
}

/// Takes a block of the small `class` straight from the slabs.
#[cold]
pub(super) fn one_small(shard: &'static Shard, class: SizeClass) -> Option<Block> {
    draw(
        shard,
        || Stock::request_for(class),
        |stock| take_one(stock, class),
    )
}

#[cold]
fn take_one(stock: &mut Stock, class: SizeClass) -> Option<Block> {
    let mut slot = [MaybeUninit::uninit()];
    (stock.stock_up(class) > 0).then(|| {
        stock.pool.take(class, &mut slot);
        // SAFETY: a block was available, so the slot is filled.
        unsafe { slot[0].assume_init() }
    })
}

/// Takes a block of the middle `class` from the depot or the arena, all zeros if `zeroed`.
#[inline(never)]
pub(super) fn middle(
    cache: Option<&Cache>,
    shard: &'static Shard,
    class: SizeClass,
    zeroed: bool,
) -> Option<Block> {
    if let Some(cache) = cache.filter(|cache| cache.bin(class).pace.take_wants_storage()) {
        resize(cache, cache.bin(class), Pace::usual_capacity(class));
    }
    let take = |stock: &mut Stock| {
        let deposited = stock.depots[class.index()].length();
        if let Some(cache) = cache.filter(|_| deposited > 0) {
            let (bin, room) = (cache.bin(class), &cache.middle_room);
            let count = deposited.min((bin.capacity() / 2).saturating_sub(bin.length()));
            // SAFETY: the depot has that many blocks of this class.
            unsafe { bin.fill(count, |slots| _ = stock.withdraw(class, slots)) };
            room.set(room.get().wrapping_sub((count * class.size()) as isize));
            match pop_middle(cache, class) {
                // SAFETY: a middle block is that of a chunk.
                Some(block) => return Some(Allocation::used(unsafe { Chunk::of_block(block) })),
                None => bin.pace.want_storage(),
            }
        }
        let allocation = stock.take_middle(class)?;
        if watch::is_checking() {
            // SAFETY: the block was just allocated.
            unsafe { guard::stamp_free(allocation.chunk.block(), allocation.chunk.usable()) };
        }
        Some(allocation)
    };
    let allocation = draw(shard, || Stock::request_for(class), take)?;
    Some(allocation.into_block(zeroed))
}

/// Doubles the bin of the small `class`, if the thread can afford it.
#[cold]
fn stretch(cache: &Cache, class: SizeClass) {
    let (bin, shard) = (cache.bin(class), arena_of(cache));
    let share = shard.gauges.occupied.load(Relaxed) / 8;
    let budget = (STRETCH + share) / shard.threads().max(1) as usize;
    let stretch = cache.stretch.get() + bin.capacity() * class.size();
    if bin.capacity() * 2 <= Pace::greatest_capacity(class) && stretch <= budget {
        cache.stretch.set(stretch);
        resize(cache, bin, bin.capacity() * 2);
    }
}

/// Gives `bin` storage for `capacity` blocks, if there is memory for that and its blocks fit.
/// Event handlers may use the bin meanwhile.
#[cold]
pub(super) fn resize(cache: &Cache, bin: &Bin, capacity: usize) {
    let capacity = capacity.min(Bin::MOST);
    let mut storage = None;
    if capacity > 0 {
        storage = draw::internal(arena_of(cache), Bin::storage_for(capacity), 1);
        if storage.is_none() {
            return;
        }
    }
    // SAFETY: the storage is new and large enough, and what comes back is internal and unused.
    unsafe {
        if let Some(unused) = bin.rehouse(storage, capacity) {
            draw::free_internal(unused);
        }
    }
}
