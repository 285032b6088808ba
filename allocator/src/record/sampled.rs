//! Remembers which blocks are in a sampled trace, so that their frees are recorded too.

use core::cell::UnsafeCell;

use tapmalloc_trace::sampling::{AddressMap, Filter};

use super::support::reserve;
use crate::os::file::Failure;
use crate::sync::Turn;

/// The addresses of the live blocks that were picked.
pub(super) struct Sampled {
    filter: Filter,
    /// A signal handler that interrupts its holder raises no block event, so it does not come here.
    turn: Turn,
    /// Used by the holder of the turn.
    map: UnsafeCell<AddressMap<(), { 1 << 22 }>>,
}

impl Sampled {
    pub(super) fn new() -> Result<&'static Self, Failure> {
        // SAFETY: the mapping lasts for good, and zeros are valid for each field.
        Ok(unsafe { reserve::<Self>()?.as_ref() })
    }

    /// False if there is no room.
    pub(super) fn insert(&self, address: usize) -> bool {
        // SAFETY: this thread holds the turn.
        (self.turn).take(|| unsafe { &mut *self.map.get() }.insert(&self.filter, address, ()))
    }

    /// False if it was not there.
    pub(super) fn remove(&self, address: usize) -> bool {
        // SAFETY: this thread holds the turn.
        let remove = || unsafe { &mut *self.map.get() }.remove(&self.filter, address);
        self.filter.may_contain(address) && self.turn.take(remove).is_some()
    }
}
