//! The stacks that allocated blocks.
//!
//! A depot serves one thread at a time. A thread takes the first that is free, so further ones come
//! into use only while threads meet, or once one is full.

use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use core::sync::atomic::{AtomicU8, AtomicU64};

use tapmalloc_trace::{Depot, Loader, Stacks};

use super::table::Origin;
use crate::os::{process, schedule};
use crate::record::support::reserve;
use crate::sync::Slot;

const FREE: u8 = 0;
const BUSY: u8 = 1;
/// Full, or left half changed by a thread that did not come along in a fork.
const RETIRED: u8 = 2;
/// After this many pauses, half a second or more, a block goes without a stack.
const PATIENCE: u32 = 10_000;

#[repr(align(128))]
struct Shelf {
    state: AtomicU8,
    /// The count of unmappings when the depot last heard of one.
    unmaps: AtomicU64,
    depot: Slot<Depot>,
}

/// Zeros are valid once [`Self::prepare`] has run.
pub(super) struct Depots {
    loader: Loader,
    unmaps: AtomicU64,
    shelves: [Shelf; Origin::DEPOTS],
}

impl Depots {
    /// # Safety
    /// `place` is zeroed memory for the depots.
    pub(super) unsafe fn prepare(place: *mut Self) {
        // SAFETY: the loader's part is zeroed too.
        unsafe { Loader::inspect_in_place(&raw mut (*place).loader) };
    }

    /// Memory is about to be unmapped, as a stack may be.
    pub(super) fn count_unmap(&self) {
        self.unmaps.fetch_add(1, Relaxed);
    }

    /// A depot, and the caller's stack in it. Stack 0 is an unknown one.
    #[inline(always)]
    pub(super) fn capture(&self) -> (usize, u32) {
        let mut round = 0;
        loop {
            for (number, shelf) in self.shelves.iter().enumerate() {
                if shelf.take() {
                    let stack = self.capture_in(shelf);
                    let state = if stack.is_some() { FREE } else { RETIRED };
                    shelf.state.store(state, Release);
                    if let Some(stack) = stack {
                        return (number, stack);
                    }
                }
            }
            let is_retired = |shelf: &Shelf| shelf.state.load(Relaxed) == RETIRED;
            if round == PATIENCE || self.shelves.iter().all(is_retired) {
                return (0, 0);
            }
            schedule::pause(&mut round);
        }
    }

    /// The caller has taken `shelf`.
    #[inline(always)]
    fn capture_in(&self, shelf: &Shelf) -> Option<u32> {
        if shelf.depot.get().is_none() {
            shelf.depot.publish(reserve().ok()?);
        }
        // SAFETY: zeros are an empty depot, and it is this thread's while the shelf is busy.
        let depot = unsafe { shelf.depot.get()?.as_mut() };
        let unmaps = self.unmaps.load(Relaxed);
        if shelf.unmaps.load(Relaxed) != unmaps {
            shelf.unmaps.store(unmaps, Relaxed);
            depot.forget_pages();
        }
        depot.capture(&self.loader)
    }

    /// What a depot has kept. It only grows, and the stack of a block in the table is complete.
    pub(super) fn stacks(&self, depot: usize) -> Option<&'static Stacks> {
        // SAFETY: a depot lasts for good and starts with its stacks, for which any bytes are valid.
        Some(unsafe { self.shelves.get(depot)?.depot.get()?.cast().as_ref() })
    }

    /// For a fork, before its first capture.
    pub(super) fn retire_busy(&self) {
        for shelf in &self.shelves {
            _ = (shelf.state).compare_exchange(BUSY, RETIRED, Relaxed, Relaxed);
        }
    }
}

impl Shelf {
    #[inline(always)]
    fn take(&self) -> bool {
        if self.state.load(Relaxed) != FREE {
            return false;
        }
        // A signal handler that interrupts a capture raises no block event.
        if process::is_single_threaded() {
            self.state.store(BUSY, Relaxed);
            return true;
        }
        (self.state.compare_exchange(FREE, BUSY, Acquire, Relaxed)).is_ok()
    }
}
