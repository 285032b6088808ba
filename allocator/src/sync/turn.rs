//! A lock for rare work that can be done over, and so needs no fork handler.
//!
//! It holds the id of the holder's process. A child that finds its parent's there takes the lock,
//! since the thread that had it did not come along.

use core::sync::atomic::AtomicU32;
use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use crate::os::schedule;

/// Not re-entrant.
#[repr(transparent)]
pub(crate) struct Turn(AtomicU32);

impl Turn {
    pub(crate) const fn new() -> Self {
        Self(AtomicU32::new(0))
    }

    /// Runs `work` while no other thread of this process does.
    pub(crate) fn take<T>(&self, work: impl FnOnce() -> T) -> T {
        let (process, mut round) = (schedule::process_id(), 0);
        let claim = |holder| (holder != process).then_some(process);
        while self.0.fetch_update(Acquire, Relaxed, claim).is_err() {
            schedule::pause(&mut round);
        }
        let result = work();
        self.0.store(0, Release);
        result
    }
}
