//! A stretch of a run.

/// Nanoseconds since the recording began. Both ends belong to it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct TimeRange {
    pub from: u64,
    pub to: u64,
}

impl TimeRange {
    pub const WHOLE: Self = Self {
        from: 0,
        to: u64::MAX,
    };

    pub fn contains(self, time: u64) -> bool {
        (self.from..=self.to).contains(&time)
    }
}
