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
pub use crate::hub::profiler::Figures;
use crate::hub::{self, profiler::Call};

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
