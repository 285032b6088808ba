//! Keeps the time that guarding takes to a share of the time that passes, unless a rate was asked for.
//!
//! What a guarded block costs is mostly the kernel's, and differs tenfold between machines. So it is
//! measured, and each nanosecond is paid for with [`PRICE`] in which no block is picked.

use core::sync::atomic::Ordering::Relaxed;
use core::sync::atomic::{AtomicBool, AtomicU64};

use crate::os::time;

const PRICE: u64 = 200;
/// Up to this many nanoseconds can be saved up, and a process starts with them. No call is charged more,
/// since its thread was then preempted.
const SAVINGS: u64 = 1_000_000;

static IS_IMPOSED: AtomicBool = AtomicBool::new(false);
/// The time at which all that has been spent is paid for.
static PAID_AT: AtomicU64 = AtomicU64::new(0);

pub(super) fn impose() {
    IS_IMPOSED.store(true, Relaxed);
}

pub(super) fn now() -> u64 {
    let now = time::read(libc::CLOCK_MONOTONIC);
    now.tv_sec as u64 * 1_000_000_000 + now.tv_nsec as u64
}

/// Whether a block may be picked at the time `now`.
pub(super) fn allows(now: u64) -> bool {
    PAID_AT.load(Relaxed) <= now
}

/// Runs `work`, and charges for the time that it takes.
pub(super) fn charged<T>(work: impl FnOnce() -> T) -> T {
    let start = IS_IMPOSED.load(Relaxed).then(now);
    let result = work();
    if let Some(start) = start {
        let end = now();
        _ = PAID_AT.fetch_update(Relaxed, Relaxed, |paid_at| Some(later(paid_at, start, end)));
    }
    result
}

/// What `paid_at` becomes after work from `start` to `end`.
fn later(paid_at: u64, start: u64, end: u64) -> u64 {
    paid_at.max(start.saturating_sub(SAVINGS * PRICE))
        + end.saturating_sub(start).min(SAVINGS) * PRICE
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_program_that_always_wants_a_block_spends_half_a_percent() {
        const SECOND: u64 = 1_000_000_000;
        for cost in [2_000, 50_000, 900_000] {
            let (mut now, mut paid_at, mut spent) = (SECOND, 0, 0);
            while now < 11 * SECOND {
                paid_at = later(paid_at, now, now + cost);
                (now, spent) = (paid_at.max(now + cost), spent + cost);
            }
            let share = spent as f64 / (10 * SECOND) as f64;
            assert!((0.0049..0.0053).contains(&share), "{cost}: {share}");
        }
    }
}
