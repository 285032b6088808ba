//! The profiler's entries in a hub, and the types that they pass between copies of the crate.

/// The part of a [`Hub`](super::Hub) that leads to the profiler.
#[repr(C)]
pub(crate) struct Profiler {
    /// Takes an address, a size, and the start and length of a name.
    pub(crate) mark: unsafe extern "C" fn(Mark, usize, usize, *const u8, usize),
    /// Reads the calling thread's counter as a call begins.
    pub(crate) begin: extern "C" fn() -> u64,
    /// Counts a call, given what `begin` returned.
    pub(crate) end: extern "C" fn(Call, u64),
    /// The place in the setting's choices of the counter in use, or 0.
    pub(crate) counter: extern "C" fn() -> usize,
    /// A call that never happened has no events.
    pub(crate) figures: extern "C" fn(Call) -> Figures,
}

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

/// News about named buffers.
#[derive(Clone, Copy, PartialEq, Eq)]
#[repr(u8)]
pub enum Mark {
    /// The memory gets a name.
    Track,
    /// The buffers at an address end.
    Untrack,
    /// A phase with a name begins.
    Phase,
    /// The memory is about to be freed, resized or unmapped.
    Release,
}

/// A call that can be measured, by its place in `Call::NAMES`.
#[derive(Clone, Copy)]
#[repr(transparent)]
pub(crate) struct Call(pub(crate) u8);
