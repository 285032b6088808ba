//! What a trace is read as. A `process` is an index into [`Trace::processes`](super::Trace).

use tapmalloc_trace::Event;

/// Something that happened in a recorded process.
#[derive(Clone, Copy, Debug)]
pub enum Item {
    Call(Call),
    /// A reading of the resident set. The recorder takes them only at events.
    Resident {
        time: u64,
        process: u32,
        bytes: u64,
        /// The kernel's figure for the greatest so far, which misses nothing between readings.
        peak: u64,
        /// The sum of the latest readings of the processes that are running.
        total: u64,
        /// The last reading was so long ago that the size in between is not known.
        gap: bool,
    },
    /// A process has had its last item, and others go on.
    Exit {
        time: u64,
        process: u32,
        /// The `total` of the others.
        resident: u64,
    },
    /// A part of what the scan at the end of a process found.
    Scan {
        time: u64,
        process: u32,
        part: ScanPart,
    },
}

#[derive(Clone, Copy, Debug)]
pub enum ScanPart {
    /// No root leads to the live block at this address.
    Lost { address: u64, is_indirect: bool },
    /// The last lost block points to the one at this address.
    Pointer(u64),
    /// The scan was made, and all other live blocks are reachable.
    End,
}

/// An event with its thread and its times, in nanoseconds since the recording began.
#[derive(Clone, Copy, Debug)]
pub struct Call {
    /// Its `stack` is one of the [`Catalog`](super::Catalog)'s.
    pub event: Event,
    pub process: u32,
    pub thread: u32,
    pub start: u64,
    pub end: u64,
}

impl Item {
    pub fn time(&self) -> u64 {
        match *self {
            Self::Call(Call { end: time, .. })
            | Self::Resident { time, .. }
            | Self::Exit { time, .. }
            | Self::Scan { time, .. } => time,
        }
    }
}
