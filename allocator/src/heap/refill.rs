//! Blocks that have a class, when the thread's bin has none.

use core::mem::MaybeUninit;
use core::sync::atomic::Ordering::Relaxed;

use super::affinity::arena_of;
use super::draw::{self, draw};
use super::route::Wish;
use super::shard::Shard;
use super::stock::Stock;
use super::{guard, role, watch};
use crate::arena::{Allocation, Chunk, Request};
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
    let shard = arena_of(cache);
    let resident = |stock: &mut Stock| Some(fill(stock, bin, class, batch, false));
    draw(shard, || tile(class), resident)?.or_else(|| small_from_afar(shard, bin, class, batch))
}

/// The thread's arena has nothing resident for `class`.
#[inline(never)]
fn small_from_afar(
    shard: &'static Shard,
    bin: &Bin,
    class: SizeClass,
    batch: usize,
) -> Option<Block> {
    // Another arena's blocks cost a little more to free, so it must have plenty.
    let has_plenty = |other: &Shard| {
        let (spare, occupied) = (&other.gauges.spare, &other.gauges.occupied);
        spare.load(Relaxed) >= draw::LENDER_KEEPS + occupied.load(Relaxed) / 8
    };
    let borrow = || {
        draw::borrow(shard, has_plenty, |stock| {
            fill(stock, bin, class, batch, false)
        })
    };
    ((!Cache::returns_strangers(class)).then(borrow).flatten()).or_else(|| {
        draw(
            shard,
            || tile(class),
            |stock| fill(stock, bin, class, batch, true),
        )
    })
}

/// Fills `bin` from the depot, or with `batch` blocks from the slabs, and takes a block.
#[inline(never)]
fn fill(
    stock: &mut Stock,
    bin: &Bin,
    class: SizeClass,
    batch: usize,
    fresh: bool,
) -> Option<Block> {
    // An event handler may have filled the bin meanwhile, or taken its storage away.
    let most = (bin.capacity() / 2).saturating_sub(bin.length());
    if most == 0 {
        return bin.pop().or_else(|| take_one(stock, class));
    }
    let deposited = stock.depots[class.index()].length();
    // SAFETY: both sources fill as many slots as they have blocks for, which suit this class.
    unsafe {
        if deposited > 0 {
            bin.fill(deposited.min(most), |slots| {
                _ = stock.withdraw(class, slots)
            });
        } else {
            let supplier = stock.supplier(class, batch, fresh)?;
            let count = stock.pool.available(supplier).min(batch).min(most);
            bin.fill(count, |slots| stock.pool.take(supplier, slots));
        }
    }
    bin.pop()
}

fn tile(class: SizeClass) -> Request {
    Request::tile(class.geometry().bytes as usize)
}

/// Takes a block of the small `class` straight from the slabs.
#[cold]
pub(super) fn one_small(shard: &'static Shard, class: SizeClass) -> Option<Block> {
    draw(shard, || tile(class), |stock| take_one(stock, class))
}

#[cold]
fn take_one(stock: &mut Stock, class: SizeClass) -> Option<Block> {
    let (mut slot, supplier) = ([MaybeUninit::uninit()], stock.supplier(class, 1, true)?);
    stock.pool.take(supplier, &mut slot);
    // SAFETY: a supplier has a block, so the slot is filled.
    Some(unsafe { slot[0].assume_init() })
}

/// Takes a block for `wish`, of the middle `class`, from the depot or the arena.
#[inline(never)]
pub(super) fn middle(
    cache: Option<&Cache>,
    shard: &'static Shard,
    class: SizeClass,
    wish: Wish,
) -> Option<Block> {
    if let Some(cache) = cache.filter(|cache| cache.bin(class).pace.take_wants_storage()) {
        resize(cache, cache.bin(class), Pace::usual_capacity(class));
    }
    // Blocks that pile up will not come back through the bin, so rounding them up would only waste.
    let is_exact = cache.map(|cache| cache.bin(class)).is_some_and(|bin| {
        let frees = bin.spent_credit();
        bin.renew_credit();
        bin.pace.is_piling_up(frees) && wish.size + 16 <= class.size() && !watch::is_checking()
    });
    let (size, role) = if is_exact {
        (wish.size, role::PLAIN)
    } else {
        (class.size(), role::live(class))
    };
    let mut was_waiting = false;
    let from_depot = |stock: &mut Stock| {
        let deposited = stock.depots[class.index()].length();
        let cache = cache.filter(|_| deposited > 0)?;
        let (bin, room) = (cache.bin(class), &cache.middle_room);
        let count = deposited.min((bin.capacity() / 2).saturating_sub(bin.length()));
        // SAFETY: the depot has that many blocks of this class.
        unsafe { bin.fill(count, |slots| _ = stock.withdraw(class, slots)) };
        room.set(room.get().wrapping_sub((count * class.size()) as isize));
        let block = pop_middle(cache, class);
        was_waiting = block.is_some();
        if !was_waiting {
            bin.pace.want_storage();
        }
        // SAFETY: a middle block is that of a chunk.
        Some(Allocation::used(unsafe { Chunk::of_block(block?) }))
    };
    let allocation = draw::chunk(shard, size, 1, role, from_depot)?;
    if watch::is_checking() && !was_waiting {
        // SAFETY: the block was just allocated.
        unsafe { guard::stamp_free(allocation.chunk.block(), allocation.chunk.usable()) };
    }
    Some(allocation.into_block(wish.zeroed))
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
