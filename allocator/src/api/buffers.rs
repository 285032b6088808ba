//! Named buffers: which of their pages each phase of a recorded run writes and reads.
//!
//! These calls do nothing unless the process is being recorded, by `tapmalloc record` or by the
//! `record` feature. Names are cut off at 255 bytes.
//!
//! ```
//! use tapmalloc::buffers;
//!
//! let mut grid = vec![0.0_f64; 1 << 16];
//! buffers::track(&grid, "grid");
//! buffers::phase("fill");
//! grid.fill(1.0);
//! ```

use crate::hub::profiler::Mark;

/// Names `buffer`, and tracks it until it is freed, resized, unmapped or given to [`untrack`].
///
/// Under `TAPMALLOC_TRACK_READS`, a system call on it may fail with `EFAULT`.
pub fn track<T>(buffer: &[T], name: &str) {
    let address = buffer.as_ptr().expose_provenance();
    Mark::Track.send(address, size_of_val(buffer), name.as_bytes());
}

/// Stops tracking every buffer that starts where `buffer` does.
pub fn untrack<T>(buffer: &[T]) {
    Mark::Untrack.send(buffer.as_ptr().addr(), 0, &[]);
}

/// Ends the current phase of the whole process, and begins one called `name`.
pub fn phase(name: &str) {
    Mark::Phase.send(0, 0, name.as_bytes());
}
