//! What the heap, the hooks and the public API ask of the profiler.
//!
//! The profiler is in the copy that owns the events, if that has the `record` feature. In one
//! without it, these calls do nothing.

use crate::config::{self, Key, SETTINGS};
use crate::event::Kind;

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

/// A call that can be measured, by its place in [`Call::NAMES`].
#[derive(Clone, Copy)]
#[repr(transparent)]
pub(crate) struct Call(pub(crate) u8);

impl Call {
    pub(crate) const MALLOC: Self = Self(0);
    pub(crate) const CALLOC: Self = Self(1);
    pub(crate) const MEMALIGN: Self = Self(2);
    pub(crate) const REALLOC: Self = Self(3);
    pub(crate) const FREE: Self = Self(4);

    #[cfg(feature = "record")]
    pub(crate) const COUNT: usize = 13;
    /// The heap's calls, and then the hooked ones in the order of their kinds.
    const NAMES: &str =
        "malloc calloc memalign realloc free mmap munmap mremap shmat shmdt sbrk madvise brk";

    /// The call whose events are of `kind`.
    pub(crate) fn hooked(kind: Kind) -> Self {
        Self(Self::FREE.0 + 1 + kind.bits().trailing_zeros() as u8)
    }

    fn all() -> impl Iterator<Item = (&'static str, Self)> {
        Self::NAMES.split_ascii_whitespace().zip((0..).map(Self))
    }

    /// Runs `work`, which makes this call, and measures it if `is_measured`.
    #[inline(always)]
    pub(crate) fn measure<T>(self, is_measured: bool, work: impl FnOnce() -> T) -> T {
        let start = is_measured.then(|| (super::get().profiler.begin)());
        let result = work();
        if let Some(start) = start {
            (super::get().profiler.end)(self, start);
        }
        result
    }
}

impl Mark {
    /// Tells the profiler.
    pub fn send(self, address: usize, size: usize, name: &[u8]) {
        // SAFETY: the name is readable for its length.
        unsafe { (super::get().profiler.mark)(self, address, size, name.as_ptr(), name.len()) }
    }
}

/// The name and the figures of each call that has been measured so far.
pub(crate) fn measured() -> impl Iterator<Item = (&'static str, Figures)> {
    let all = Call::all().map(|(name, call)| (name, (super::get().profiler.figures)(call)));
    all.filter(|(_, figures)| figures.events != 0)
}

/// The counter at this place in the setting's choices.
pub(crate) fn counter_name(choice: usize) -> Option<&'static str> {
    match SETTINGS[Key::PerfCounter as usize].kind {
        config::Kind::Choice(names) if choice != 0 => names.get(choice).copied(),
        _ => None,
    }
}
