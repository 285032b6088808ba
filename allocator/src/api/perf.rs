//! What each call costs, as `TAPMALLOC_PERF_COUNTER` measures it.
//!
//! That takes the `record` feature, or `tapmalloc run --perf`.
//!
//! ```
//! for (call, figures) in tapmalloc::perf::figures() {
//!     println!("{call}: {} on average over {} calls", figures.average(), figures.events);
//! }
//! ```

pub use crate::hub::profiler::Figures;
use crate::hub::{self, profiler};

/// The name of the counter in use, if any is. It is `time` if the one asked for is unavailable.
pub fn counter() -> Option<&'static str> {
    profiler::counter_name((hub::get().profiler.counter)())
}

/// The name and the figures of each call that has been measured so far.
pub fn figures() -> impl Iterator<Item = (&'static str, Figures)> {
    profiler::measured()
}
