//! Drawing memory from an arena: under its lock, growing it if need be.

use core::sync::atomic::Ordering::Relaxed;

use super::shard::{self, Shard};
use super::stock::Stock;
use super::{affinity, growth, paging, sweep};
use crate::arena::{Allocation, Request};
use crate::slab::Block;
use crate::sync::Guard;
use crate::thread;

/// How many other arenas are asked for resident memory, and the bytes that each keeps.
const NEIGHBOURS: usize = 8;
pub(super) const LENDER_KEEPS: usize = 512 << 10;

/// Calls `take` until it yields, growing the arena for `request` in between. `None` when the
/// arena cannot grow. Growth sends events, so handlers may have allocated between two calls.
#[inline(always)]
pub(super) fn draw<T>(
    shard: &'static Shard,
    request: impl Fn() -> Request,
    mut take: impl FnMut(&mut Stock) -> Option<T>,
) -> Option<T> {
    loop {
        let mut stock = (shard.stock.try_lock()).unwrap_or_else(|| wait_for(shard));
        let Some(taken) = take(&mut stock) else {
            drop(stock);
            growth::grow(shard, request())?;
            continue;
        };
        let draws = &shard.gauges.draws;
        draws.store(draws.load(Relaxed).wrapping_add(1), Relaxed);
        shard.show(&stock);
        if stock.paging.is_review_due(&stock.arena) {
            review(shard, stock);
        }
        return Some(taken);
    }
}

/// Takes a chunk for a block of `size` bytes. Resident memory comes first, even another arena's.
/// `instead` is asked first, under the lock of `shard`.
#[inline(always)]
pub(super) fn chunk(
    shard: &'static Shard,
    size: usize,
    align: usize,
    role: u8,
    mut instead: impl FnMut(&mut Stock) -> Option<Allocation>,
) -> Option<Allocation> {
    let request = Request::block(size, align);
    let resident = |stock: &mut Stock| {
        Some(instead(stock).or_else(|| stock.arena.allocate_resident(request, role)))
    };
    draw(shard, || request, resident)?.or_else(|| fresh_chunk(shard, request, size + align, role))
}

#[inline(never)]
fn fresh_chunk(
    shard: &'static Shard,
    request: Request,
    reach: usize,
    role: u8,
) -> Option<Allocation> {
    borrow_chunk(shard, request, role).or_else(|| {
        draw(
            shard,
            || request,
            |stock| {
                stock.paging.note_block(reach);
                stock.arena.allocate(request, role)
            },
        )
    })
}

/// Takes a resident chunk from another arena than `own`.
pub(super) fn borrow_chunk(own: &Shard, request: Request, role: u8) -> Option<Allocation> {
    let wanted = LENDER_KEEPS + request.worst_case() / 2;
    let has_plenty = |other: &Shard| other.gauges.dirty.load(Relaxed) >= wanted;
    borrow(own, has_plenty, |stock| {
        stock.arena.allocate_resident(request, role)
    })
}

/// Tries `take` on each neighbour of `own` that `has_plenty` and is not locked.
#[inline]
pub(super) fn borrow<T>(
    own: &Shard,
    has_plenty: impl Fn(&Shard) -> bool,
    mut take: impl FnMut(&mut Stock) -> Option<T>,
) -> Option<T> {
    let later = (own.index + 1..u8::MAX).map_while(shard::get);
    let others = later
        .chain((0..own.index).rev().map_while(shard::get))
        .take(NEIGHBOURS);
    others.filter(|other| has_plenty(other)).find_map(|other| {
        let mut stock = other.stock.try_lock()?;
        let taken = take(&mut stock)?;
        other.show(&stock);
        Some(taken)
    })
}

#[cold]
fn wait_for(shard: &'static Shard) -> Guard<'static, Stock> {
    affinity::note_contention(shard);
    shard.stock.lock()
}

/// The arena has been using fresh pages: looks for resident ones to use first, and gets the next
/// fresh ones ready. Nothing here releases pages or sends an event.
#[cold]
fn review(shard: &'static Shard, mut stock: Guard<'_, Stock>) {
    let Stock { paging, arena, .. } = &mut *stock;
    let ahead = paging.review(arena);
    stock.retention.note_growth();
    let (occupied, deposited) = (stock.occupied(), stock.deposited);
    drop(stock);
    let tolerated = (256 << 10) + occupied / 64;
    if deposited > tolerated {
        sweep::empty_depots(shard);
    }
    if let Some(cache) = thread::cache() {
        sweep::shed_surplus(cache, tolerated);
        if affinity::follow_spare_memory(cache, shard) {
            return;
        }
    }
    ahead.into_iter().for_each(paging::prepare);
}

/// Allocates for the heap's own use.
pub(super) fn internal(shard: &'static Shard, bytes: usize, align: usize) -> Option<Block> {
    let request = || Request::block(bytes, align);
    draw(shard, request, |stock| stock.take_internal(bytes, align))
}

/// # Safety
/// `block` came from [`internal`], and is not used again.
pub(super) unsafe fn free_internal(block: Block) {
    // SAFETY: the caller's promise.
    unsafe { shard::owner(block).stock.lock().free_internal(block) }
}
