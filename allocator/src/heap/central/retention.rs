//! How many dirty bytes the process may keep without waiting for decay. `reclaim` purges the rest.
//!
//! An arena may keep a share of what it has in use. Whatever it has beyond that is its *excess*, and
//! the excess of all arenas together has one *allowance*. That starts low, since a program that frees
//! may be about to sleep. More is *earned* by faulting pages in again soon after they were purged, but
//! never more than twice what the process has in use at the time. What is earned and then not needed wears off.
//!
//! These figures only steer a policy, so they need no ordering, and a lost update does no harm.

use core::sync::atomic::Ordering::Relaxed;
use core::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize};

use crate::chunk::{ChunkLayout, ChunkPool};
use crate::config::Key;
use crate::os::process::coarse_milliseconds;
use crate::slab::SlabPool;

const BASE_ALLOWANCE: usize = 8 << 20;
/// An arena reports its excess in steps of this, so that most frees write to no shared line.
const STEP: usize = 64 << 10;
/// Pages that are faulted in within this many milliseconds of a purge should have been kept.
const REGRET_WITHIN: u64 = 1500;
/// After this many milliseconds with no round of decay, nothing that was earned is left.
const FORGOTTEN_AFTER: u64 = 4000;
/// The heap is *holding* memory if this much could go back by decay.
const HOLDING_FROM: usize = 2 << 20;

/// A purge that had to leave the excess over the allowance is tried again once that has risen by this.
const RETRY_AFTER: usize = 512 << 10;

/// The sum of what the arenas have reported.
static EXCESS: AtomicUsize = AtomicUsize::new(0);
static EARNED: AtomicUsize = AtomicUsize::new(0);
/// No eager purge is due under this excess, since the last one found it all in small holes.
static RETRY_AT: AtomicUsize = AtomicUsize::new(0);
/// The bytes purged lately and not yet faulted in again, and when the last of them were.
static PURGED: AtomicUsize = AtomicUsize::new(0);
static PURGED_AT: AtomicU64 = AtomicU64::new(0);

/// Set when the excess is over the allowance, so that an eager purge is due.
pub(crate) static IS_OVER: AtomicBool = AtomicBool::new(false);
/// Set while decay has much to do, so that it should not be late. Each round clears it.
pub(crate) static IS_HOLDING: AtomicBool = AtomicBool::new(false);

/// What an arena takes beyond its need, and keeps when it shrinks.
pub(crate) fn top_pad() -> usize {
    Key::TopPad.get().unwrap_or(0).min(ChunkLayout::LIMIT)
}

/// The dirty bytes that an arena keeps: as many as the user says, or else `adaptive`.
#[inline]
pub(crate) fn kept(adaptive: usize) -> usize {
    (Key::TrimThreshold.get().unwrap_or(adaptive)).saturating_add(top_pad())
}

/// What counts as an arena's use: its chunks that are not free, less what was purged inside them.
#[inline]
pub(super) fn occupied(chunks: &ChunkPool, slabs: &SlabPool) -> usize {
    chunks.occupied() - slabs.purged_bytes()
}

/// The dirty bytes that `chunks` may have with no excess.
#[inline]
pub(crate) fn share(chunks: &ChunkPool, slabs: &SlabPool) -> usize {
    kept(occupied(chunks, slabs) / 2)
}

pub(crate) fn allowance() -> usize {
    Key::TrimThreshold
        .get()
        .map_or_else(|| BASE_ALLOWANCE + EARNED.load(Relaxed), |_| 0)
}

/// An arena's part in the excess. Zero bytes are none.
pub(crate) struct Retention {
    /// The most that its excess has been since the last [`settle`](Self::settle).
    reported: usize,
}

impl Retention {
    /// Notes a rise in the arena's excess, and whether a purge or a round of decay is now wanted.
    #[inline]
    pub(super) fn note_freed(&mut self, chunks: &ChunkPool, slabs: &SlabPool) {
        let dirty = chunks.totals().dirty;
        if dirty + slabs.sparse_bytes() >= HOLDING_FROM + occupied(chunks, slabs) / 8 {
            raise(&IS_HOLDING);
        }
        if dirty > share(chunks, slabs).saturating_add(self.reported) {
            self.report(dirty - share(chunks, slabs));
        }
    }

    #[inline(never)]
    fn report(&mut self, excess: usize) {
        let rise = excess - self.reported;
        if rise < STEP && Key::TrimThreshold.get().is_none() {
            return;
        }
        self.reported = excess;
        let total = EXCESS.fetch_add(rise, Relaxed) + rise;
        check_excess();
        if total >= HOLDING_FROM {
            raise(&IS_HOLDING);
        }
    }

    /// Reports the excess as it is now. Returns that, and how far it has fallen since its height.
    pub(crate) fn settle(&mut self, chunks: &ChunkPool, slabs: &SlabPool) -> (usize, usize) {
        let highest = core::mem::take(&mut self.reported);
        EXCESS.fetch_sub(highest, Relaxed);
        self.note_freed(chunks, slabs);
        let excess = chunks.totals().dirty.saturating_sub(share(chunks, slabs));
        (excess, highest.saturating_sub(excess))
    }
}

/// Notes if an eager purge is due.
pub(crate) fn check_excess() {
    if EXCESS.load(Relaxed) > allowance().max(RETRY_AT.load(Relaxed)) {
        raise(&IS_OVER);
    }
}

/// Sets `flag`, without taking its cache line if it is set already.
#[inline]
fn raise(flag: &AtomicBool) {
    if !flag.load(Relaxed) {
        flag.store(true, Relaxed);
    }
}

/// Notes the `excess` that an eager purge has left. Without this, each `free` would try it again.
pub(crate) fn note_left(excess: usize) {
    let is_stuck = excess > allowance() && Key::TrimThreshold.get().is_none();
    RETRY_AT.store(usize::from(is_stuck) * (excess + RETRY_AFTER), Relaxed);
}

/// Notes that `bytes` went back to the kernel as soon as they were freed.
pub(crate) fn note_purged(bytes: usize) {
    let now = coarse_milliseconds();
    let is_recent = now < PURGED_AT.swap(now, Relaxed) + REGRET_WITHIN;
    PURGED.store(
        usize::from(is_recent) * PURGED.load(Relaxed) + bytes,
        Relaxed,
    );
}

/// Notes that `bytes` of fresh pages were handed out. `in_use` is what the process has in use.
pub(crate) fn note_growth(bytes: usize, in_use: usize) {
    let regretted = PURGED.load(Relaxed).min(bytes);
    if regretted > 0 {
        let is_soon = coarse_milliseconds() < PURGED_AT.load(Relaxed) + REGRET_WITHIN;
        PURGED.store(
            usize::from(is_soon) * PURGED.load(Relaxed).saturating_sub(regretted),
            Relaxed,
        );
        if is_soon {
            earn(regretted + regretted / 4, in_use);
        }
    }
}

/// Raises the allowance by `bytes` that were worth keeping, up to twice the `in_use` of the process.
/// Once is too little: blocks that are replaced by larger ones leave holes.
pub(crate) fn earn(bytes: usize, in_use: usize) {
    let earned = EARNED.load(Relaxed);
    EARNED.store((earned + bytes).min(earned.max(2 * in_use)), Relaxed);
}

/// Forgets what was earned, since the program has asked to be small.
pub(crate) fn start_over() {
    EARNED.store(0, Relaxed);
    RETRY_AT.store(0, Relaxed);
    PURGED.store(0, Relaxed);
}

/// Begins a round of decay, `elapsed` milliseconds after the last. A quarter of what was earned and
/// not needed in that time wears off.
pub(crate) fn begin_decay(elapsed: u64) {
    let earned = EARNED.load(Relaxed);
    let unneeded = earned.saturating_sub(EXCESS.load(Relaxed));
    let left = if elapsed < FORGOTTEN_AFTER {
        earned - unneeded / 4
    } else {
        0
    };
    EARNED.store(left, Relaxed);
    RETRY_AT.store(0, Relaxed);
    IS_HOLDING.store(false, Relaxed);
}
