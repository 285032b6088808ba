//! When free pages go back to the kernel.
//!
//! - Twice a second, an arena gives back the dirty pages that it did not need in the last half
//!   second, less a share of what it has in use. So a steady program makes no system calls.
//! - An arena with more dirty pages than it has in use, and more than a floor, gives back at once,
//!   since the program may go to sleep. If they are soon needed again, the floor rises.
//! - When a direct map takes fresh pages, as many dirty ones go back.
//!
//! There is no background thread: the work is done on the slow path of `free`.

use core::sync::atomic::Ordering::Relaxed;
use core::sync::atomic::{AtomicBool, AtomicU64};

use super::shard::{self, Shard};
use super::stock::Stock;
use super::tap::{self, Caller};
use super::{direct, growth, purge, sweep};
use crate::config::Key;
use crate::os::process::coarse_milliseconds;
use crate::thread::{self, Cache};

const TICK: u64 = 500;
/// Growth within this many milliseconds of a release shows that it was a mistake.
const SOON: u64 = 1500;
/// The clock is read on one in this many visits to the slow path.
const CLOCK_EVERY: u8 = 4;
const FLOOR: usize = 64 << 20;
/// What stays dirty even in an arena with nothing in use.
const SLACK: usize = 512 << 10;

/// When the arenas are next looked over.
static NEXT_TICK: AtomicU64 = AtomicU64::new(0);
/// Set when some arena is over its limit.
static OVER_LIMIT: AtomicBool = AtomicBool::new(false);

/// What an arena has learned about keeping dirty pages.
pub(super) struct Retention {
    /// By how much the floor has risen.
    raised: usize,
    /// The bytes given back at once in the last spell of that, and when it ended.
    hurried: usize,
    hurried_at: u64,
}

impl Retention {
    pub(super) const fn new() -> Self {
        Self {
            raised: 0,
            hurried: 0,
            hurried_at: 0,
        }
    }

    /// Notes that the arena is taking fresh pages.
    pub(super) fn note_growth(&mut self) {
        let hurried = core::mem::take(&mut self.hurried);
        if hurried > 0 && coarse_milliseconds() < self.hurried_at + SOON {
            self.raised += hurried + hurried / 4;
        }
    }
}

/// The most dirty bytes that `stock` may have.
#[inline]
fn limit(stock: &Stock) -> usize {
    let adaptive = || (FLOOR + stock.retention.raised).max(stock.occupied());
    (Key::TrimThreshold.get()).map_or_else(adaptive, |most| most.saturating_add(growth::pad()))
}

/// The dirty bytes that `stock` keeps however long they go unused.
fn slack(stock: &Stock) -> usize {
    let adaptive = SLACK + stock.occupied() / 8;
    (Key::TrimThreshold.get().unwrap_or(adaptive)).saturating_add(growth::pad())
}

/// To be called under the lock of `shard` after freeing to its `stock`.
#[inline]
pub(super) fn note_freed(shard: &Shard, stock: &Stock) {
    shard.show(stock);
    if stock.arena.totals().dirty > limit(stock) {
        OVER_LIMIT.store(true, Relaxed);
    }
}

/// Does what housekeeping is due. To be called on each slow path of `free`.
#[inline]
pub(super) fn after_free(cache: Option<&Cache>) {
    if OVER_LIMIT.load(Relaxed) {
        release_excess();
    }
    if let Some(cache) = cache {
        let left = cache.until_clock.get().checked_sub(1);
        cache.until_clock.set(left.unwrap_or(CLOCK_EVERY - 1));
        if left.is_none() {
            look_at_clock(cache);
        }
    }
}

/// Does what housekeeping is due, in a program whose threads may be too short to get to it.
pub(super) fn after_thread_exit() {
    after_free(None);
    tick(coarse_milliseconds());
}

#[cold]
fn release_excess() {
    if !tap::may_release(Caller::Freeing) || !OVER_LIMIT.swap(false, Relaxed) {
        return;
    }
    for shard in shard::all() {
        let mut stock = shard.stock.lock();
        let (dirty, limit) = (stock.arena.totals().dirty, limit(&stock));
        if dirty > limit {
            let excess = dirty - (limit - limit / 4);
            stock.retention.hurried += excess;
            stock.retention.hurried_at = coarse_milliseconds();
            drop(stock);
            purge::purge(shard, excess);
        }
    }
}

#[inline(never)]
fn look_at_clock(cache: &Cache) {
    let now = coarse_milliseconds();
    if now >= cache.next_sweep.get() && cache.next_sweep.replace(now + TICK) != 0 {
        sweep::age_cache(cache);
    }
    tick(now);
}

#[inline]
fn tick(now: u64) {
    let due = NEXT_TICK.load(Relaxed);
    if now >= due
        && tap::may_release(Caller::Freeing)
        && (NEXT_TICK.compare_exchange(due, now + TICK, Relaxed, Relaxed)).is_ok()
        && due != 0
    {
        shard::all().for_each(release_unused);
    }
}

#[cold]
fn release_unused(shard: &Shard) {
    sweep::empty_depots(shard);
    let mut stock = shard.stock.lock();
    let excess = stock.arena.take_unused().saturating_sub(slack(&stock));
    stock.retention.raised = stock.retention.raised.saturating_sub(excess);
    drop(stock);
    if excess >= growth::UNIT {
        purge::purge(shard, excess);
    }
}

/// Gives back up to `bytes` of dirty pages, because as many fresh ones are being taken elsewhere.
pub(super) fn make_way(mut bytes: usize) {
    for shard in shard::all().filter(|shard| shard.gauges.dirty.load(Relaxed) > 2 * SLACK) {
        let stock = shard.stock.lock();
        let kept = Key::TrimThreshold.get().unwrap_or(SLACK);
        let excess = stock.arena.totals().dirty.saturating_sub(kept).min(bytes);
        drop(stock);
        if excess >= SLACK && tap::may_release(Caller::Allocating) {
            bytes = bytes.saturating_sub(purge::purge(shard, excess));
        }
    }
}

/// Gives back all that can be, but for `pad` bytes at the top of each arena. Returns how many
/// bytes that was. Other threads keep what is in their bins.
pub(super) fn trim(pad: usize, caller: Caller) -> usize {
    thread::cache().into_iter().for_each(sweep::empty_cache);
    shard::all().for_each(sweep::empty_depots);
    if !tap::may_release(caller) {
        return 0;
    }
    direct::release_deferred();
    (shard::all().map(|shard| purge::purge_all(shard, pad))).sum()
}
