//! Drawing memory from an arena: under its lock, growing it if need be.

use core::sync::atomic::Ordering::Relaxed;

use super::shard::{self, Shard};
use super::stock::Stock;
use super::{affinity, growth, paging, sweep};
use crate::arena::Request;
use crate::slab::Block;
use crate::sync::Guard;
use crate::thread;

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
