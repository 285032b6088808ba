//! What a trace is read as.

use tapmalloc_trace::Event;

/// Something that happened in the recorded process.
#[derive(Clone, Copy, Debug)]
pub enum Item {
    Call(Call),
    /// The size of the resident set at a time.
    Resident {
        time: u64,
        bytes: u64,
    },
}

/// An event with its thread and its times, in nanoseconds since the recording began.
#[derive(Clone, Copy, Debug)]
pub struct Call {
    /// Its `stack` is one of the [`Catalog`](super::Catalog)'s.
    pub event: Event,
    pub thread: u32,
    pub start: u64,
    pub end: u64,
}

impl Item {
    pub fn time(&self) -> u64 {
        match *self {
            Self::Call(Call { end: time, .. }) | Self::Resident { time, .. } => time,
        }
    }
}
