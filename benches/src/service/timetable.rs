//! The clock that paces a service's load and its samples.

use std::thread;
use std::time::{Duration, Instant};

/// The steps in a service's life, as in `services/timetable.h`.
pub const STEPS: u32 = 1500;

#[derive(Clone, Copy)]
pub struct Timetable {
    began: Instant,
    pub step: Duration,
    /// The furthest behind that this copy's user has been.
    pub most_late: Duration,
}

impl Timetable {
    pub fn begin(length: Duration) -> Self {
        Self {
            began: Instant::now(),
            step: length / STEPS,
            most_late: Duration::ZERO,
        }
    }

    /// Sleeps until `step` is due.
    pub fn await_step(&mut self, step: u32) {
        let due = self.began + self.step * step;
        thread::sleep(due.saturating_duration_since(Instant::now()));
        self.most_late = self.most_late.max(due.elapsed());
    }
}
