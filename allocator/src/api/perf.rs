//! What each call costs, as `TAPMALLOC_PERF_COUNTER` measures it.
//!
//! That takes the `record` feature, or `tapmalloc run --perf`.
//!
//! ```
//! for (call, figures) in tapmalloc::perf::figures() {
//!     println!("{call}: {} on average over {} calls", figures.average(), figures.events);
//! }
//! ```

use crate::config::{Key, Kind, SETTINGS};
use crate::hub::{self, profiler::Call};

/// The counts of one kind of call on all threads, with the cost of measuring taken off.
///
/// The median and the percentile are exact up to 64, and at most 3% low above that.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
#[repr(C)]
pub struct Figures {
    /// How many calls were measured.
    pub events: u64,
    /// The sum of their counts.
    pub total: u64,
    /// The count that half of them stayed within.
    pub median: u64,
    /// The count that 99% of them stayed within.
    pub percentile_99: u64,
    /// The greatest count.
    pub maximum: u64,
}

impl Figures {
    /// The mean count of a call.
    pub fn average(&self) -> f64 {
        self.total as f64 / self.events as f64
    }
}

/// The name of the counter in use, if any is. It is `time` if the one asked for is unavailable.
pub fn counter() -> Option<&'static str> {
    counter_name((hub::get().profiler.counter)())
}

/// The name and the figures of each call that has been measured so far.
pub fn figures() -> impl Iterator<Item = (&'static str, Figures)> {
    let all = Call::all().map(|(name, call)| (name, (hub::get().profiler.figures)(call)));
    all.filter(|(_, figures)| figures.events != 0)
}

pub(crate) fn counter_name(choice: usize) -> Option<&'static str> {
    match SETTINGS[Key::PerfCounter as usize].kind {
        Kind::Choice(names) if choice != 0 => names.get(choice).copied(),
        _ => None,
    }
}
