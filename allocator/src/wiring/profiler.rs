//! The hub's way to the profiler, which leads nowhere without the `record` feature.

use crate::hub::profiler::Profiler;
#[cfg(feature = "record")]
pub(super) use crate::record::leaks::on_demand as scan_leaks;

#[cfg(not(feature = "record"))]
pub(super) extern "C" fn scan_leaks(_: *mut crate::hub::profiler::Leaks) -> u32 {
    tapmalloc_trace::Obstacle::Off as u32
}

#[cfg(feature = "record")]
pub(super) const OWN: Profiler = {
    use crate::record::{buffers, perf};
    Profiler {
        mark: buffers::mark,
        begin: perf::begin,
        end: perf::end,
        counter: perf::counter,
        figures: perf::figures,
    }
};

#[cfg(not(feature = "record"))]
pub(super) const OWN: Profiler = {
    use crate::hub::profiler::{Call, Figures, Mark};
    extern "C" fn mark(_: Mark, _: usize, _: usize, _: *const u8, _: usize) {}
    extern "C" fn begin() -> u64 {
        0
    }
    extern "C" fn end(_: Call, _: u64) {}
    extern "C" fn counter() -> usize {
        0
    }
    extern "C" fn figures(_: Call) -> Figures {
        Figures::default()
    }
    Profiler {
        mark,
        begin,
        end,
        counter,
        figures,
    }
};
