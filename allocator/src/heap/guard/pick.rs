//! Chooses the blocks to guard.
//!
//! The fast paths count nothing. But each visit to the slow path stands for a known number of calls:
//! the blocks of a refill, or the frees that a bin has room for. When those add up to about the rate, the
//! thread *detours*: its `malloc` takes the slow path for a random few calls, and the last is picked. So
//! any call can be, and not only one that finds its bin empty.
//!
//! At a high rate that is not worth while. All gates stay closed, and each call is counted.

use core::cell::Cell;
use core::sync::atomic::{AtomicUsize, Ordering::Relaxed, Ordering::Release};

use super::budget;
use super::slot::Side;
use crate::config::Key;
use crate::heap::base::{CACHES, Mode};
use crate::os::tls::thread_area;
use crate::thread::Cache;

const LONGEST_DETOUR: usize = 64;
/// Up to this rate, each call is counted.
const EXACT_UP_TO: usize = 4 * LONGEST_DETOUR;

/// 0 while guarding is off.
static RATE: AtomicUsize = AtomicUsize::new(0);

/// Zeros are a thread that has drawn no number yet.
struct Picker {
    /// Calls until the next pick, on a detour or while each is counted.
    calls: Cell<usize>,
    random: Cell<u64>,
}

thread_area!(mod picker: Picker);

/// Starts picking one block in `rate`. None will lie below `lowest`.
pub(super) fn start(rate: usize, lowest: usize) {
    CACHES.lock().set_lowest_guarded(lowest);
    // Checking has short cuts that would pass a detour by.
    Mode::GUARDING_EXACTLY.turn(rate <= EXACT_UP_TO || Mode::CHECK.is_on());
    RATE.store(rate.min(1 << 40), Release);
}

#[inline(always)]
pub(super) fn rate() -> usize {
    RATE.load(Relaxed)
}

impl Picker {
    /// A number from 1 to `most`. The clock is mixed in, so that forks of one process pick differently.
    fn draw(&self, most: usize, now: u64) -> usize {
        let state = (self.random.get() ^ now).wrapping_add(0x9e37_79b9_7f4a_7c15);
        let wide = u128::from(state) * u128::from(state ^ 0xe703_7ed1_a0b4_28db);
        self.random.set(wide as u64 ^ (wide >> 64) as u64);
        1 + ((u128::from(self.random.get()) * most as u128) >> 64) as usize
    }

    /// Takes `calls` from `left`, and says whether that has run out. 0 is first replaced by about the rate.
    fn is_due(&self, left: &Cell<usize>, calls: usize) -> bool {
        if left.get() == 0 {
            left.set(self.draw((2 * rate()).saturating_sub(1), budget::now()));
        }
        left.set(left.get().saturating_sub(calls));
        left.get() == 0
    }
}

/// Notes a visit to the slow path that stands for `calls` allocations. Guarding is on.
#[inline(always)]
pub(in crate::heap) fn count_calls(cache: &Cache, calls: usize) {
    #[cold]
    #[inline(never)]
    fn run_out(cache: &Cache, calls: usize) {
        picker::with(|picker| {
            let is_due = picker.is_due(&cache.calls_to_detour, calls);
            if is_due && !Mode::GUARDING_EXACTLY.is_on() && !cache.is_on_detour() {
                let now = budget::now();
                if budget::allows(now) {
                    picker.calls.set(picker.draw(LONGEST_DETOUR, now));
                    CACHES.lock().set_detour(cache, true);
                }
            }
        });
    }
    match cache.calls_to_detour.get().saturating_sub(calls) {
        0 => run_out(cache, calls),
        left => cache.calls_to_detour.set(left),
    }
}

/// False if the block that the slow path is about to allocate surely is not picked.
#[inline(always)]
pub(super) fn may_pick(cache: Option<&Cache>) -> bool {
    Mode::GUARDING_EXACTLY.is_on() || cache.is_some_and(Cache::is_on_detour)
}

/// Whether to guard that block.
#[inline(always)]
pub(super) fn is_picked(cache: Option<&Cache>) -> bool {
    let is_due = picker::with(|picker| picker.is_due(&picker.calls, 1));
    match cache.filter(|cache| is_due && cache.is_on_detour()) {
        Some(cache) => CACHES.lock().set_detour(cache, false),
        None => return is_due && budget::allows(budget::now()),
    }
    true
}

/// Where the next block goes. Overflows are more common than underflows.
pub(super) fn side() -> Side {
    // The setting's choices.
    const START: usize = 1;
    const RANDOM: usize = 2;
    let by_default = if rate() == 1 { 0 } else { RANDOM };
    match Key::GuardSide.get().unwrap_or(by_default) {
        START => Side::Start,
        RANDOM if picker::with(|picker| picker.draw(4, 0)) == 1 => Side::Start,
        _ => Side::End,
    }
}
