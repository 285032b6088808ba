//! What the heap, the hooks and the public API ask of the profiler.
//!
//! The profiler is in the copy that owns the events, if that has the `record` feature. In one
//! without it, these calls do nothing.

pub use super::leaks::Leaks;
pub(crate) use super::profiler_table::{Call, Profiler};
pub use super::profiler_table::{Figures, Mark};
use crate::config::{self, Key, SETTINGS};
use crate::event::Kind;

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
