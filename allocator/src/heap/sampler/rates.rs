//! The sample intervals, and which blocks they pick.
//!
//! Threads count down by the shorter of the two intervals. A block that this picks is picked by the longer
//! one too if its sample point still lies within it once stretched by their ratio.

use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use core::sync::atomic::{AtomicU64, AtomicUsize};

use tapmalloc_trace::sampling::{RANDOM_STEP, distance, uniform, weight};

use crate::thread::{self, Cache};

/// Who wants a sample.
#[derive(Clone, Copy)]
pub(super) enum User {
    Profile,
    Recorder,
}

/// By [`User`], or 0. Each is set after the gates have begun to count, so no sample is taken while some
/// thread's frees would miss it.
static INTERVALS: [AtomicUsize; 2] = [const { AtomicUsize::new(0) }; 2];
/// The shorter of those, or 0.
static SHORTEST: AtomicUsize = AtomicUsize::new(0);
static RANDOM: AtomicU64 = AtomicU64::new(0);

pub(super) fn interval(user: User) -> usize {
    INTERVALS[user as usize].load(Acquire)
}

/// For the holder of the profile's lock. True if anybody wants a sample now.
pub(super) fn set_interval(user: User, interval: usize, seed: u64) -> bool {
    RANDOM.fetch_add(seed, Relaxed);
    INTERVALS[user as usize].store(interval, Release);
    let wanted = INTERVALS
        .iter()
        .map(|it| it.load(Relaxed))
        .filter(|&it| it != 0);
    let shortest = wanted.min();
    SHORTEST.store(shortest.unwrap_or(0), Release);
    shortest.is_some()
}

fn random_state() -> u64 {
    RANDOM.fetch_add(RANDOM_STEP, Relaxed)
}

fn draw(interval: usize) -> usize {
    match interval {
        0 => usize::MAX,
        _ => distance(random_state(), interval as u64) as usize,
    }
}

/// Has the calling thread count by the present interval, and returns that.
pub(super) fn catch_up(cache: Option<&Cache>) -> usize {
    let interval = SHORTEST.load(Acquire);
    if let Some(cache) = cache.filter(|cache| !cache.countdown.is_for(interval) || interval == 0) {
        cache.countdown.restart(draw(interval), interval);
    }
    interval
}

/// Counts a block of `size` and returns true, unless [`pick`] has to look at it.
#[inline(always)]
pub(crate) fn passes(size: usize) -> bool {
    thread::with_cache(|cache| {
        let countdown = cache.map(|cache| &cache.countdown);
        countdown.is_some_and(|it| it.is_for(SHORTEST.load(Relaxed)) && it.passes(size.max(1)))
    })
}

/// Who has picked a block.
#[derive(Clone, Copy, Default)]
pub(super) struct Pick {
    /// How many blocks it stands for in the profile, or 0.
    pub(super) weight: f32,
    pub(super) is_recorded: bool,
}

/// Counts a block of `size`.
#[inline]
pub(super) fn pick(size: usize) -> Pick {
    let size = size.max(1);
    let (interval, point) = thread::with_cache(|cache| {
        let interval = catch_up(cache);
        // The distance to the next point is the same from anywhere, so a thread with no cache draws anew.
        let Some(countdown) = cache.map(|cache| &cache.countdown) else {
            return (interval, draw(interval));
        };
        let point = countdown.left();
        countdown.restart(
            point.checked_sub(size).unwrap_or_else(|| draw(interval)),
            interval,
        );
        (interval, point)
    });
    match point < size {
        true => thin(size, interval, point),
        false => Pick::default(),
    }
}

/// Decides for each user on a block that has a sample point of `shortest` in its byte `point`.
#[cold]
fn thin(size: usize, shortest: usize, point: usize) -> Pick {
    let point = (point as f64 + 1.0 - uniform(random_state())) / shortest as f64;
    let picking =
        |user| Some(interval(user)).filter(|&it| it != 0 && point * (it as f64) < size as f64);
    Pick {
        weight: picking(User::Profile).map_or(0.0, |it| weight(size as u64, it as u64) as f32),
        is_recorded: picking(User::Recorder).is_some(),
    }
}
