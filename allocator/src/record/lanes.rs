//! A session's lanes, and who holds which.
//!
//! Threads do not own lanes. Each takes the lane that it had last, or the next one that is free,
//! for one event. So threads that run together soon stop meeting, a thread that exits leaves
//! nothing behind, and a signal handler never waits for the code that it interrupted.

use core::cell::{Cell, UnsafeCell};
use core::ptr::NonNull;
use core::sync::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};
use core::sync::atomic::{AtomicBool, compiler_fence};

use tapmalloc_trace::ChunkHeader;

use super::lane::Lane;
use super::output::Output;
use super::support::reserve;
use crate::os::{process, schedule};

const LANES: usize = ChunkHeader::LANES;
/// How many threads write at once before the next one waits.
const USUAL_LANES: usize = 64;
/// After this many pauses it takes a further lane. The holders may be in signal handlers that wait
/// for a lane themselves, or stopped by a garbage collector.
const PATIENCE: u32 = 100;

#[repr(align(128))]
struct Slot {
    busy: AtomicBool,
    /// Mapped on first use. Whoever set `busy` may use it.
    lane: UnsafeCell<Option<NonNull<Lane>>>,
}

/// Zeros are lanes that have never been used.
pub(super) struct Lanes {
    slots: [Slot; LANES],
}

impl Lanes {
    /// Lends `work` a lane: that of `hint` if it is free. `hint` is left naming it. `output` stops if
    /// there is no memory for one.
    #[inline(always)]
    pub(super) fn lend(&self, hint: &Cell<u16>, output: &Output, work: impl FnOnce(&mut Lane)) {
        let mut number = usize::from(hint.get()) % LANES;
        if !self.slots[number].take() {
            number = self.take_another(number) % LANES;
            hint.set(number as u16);
        }
        let slot = &self.slots[number];
        // SAFETY: this thread set `busy`, so the slot and its lane are its own.
        if let Some(mut lane) = unsafe { *slot.lane.get() }.or_else(|| self.open(number, output)) {
            // SAFETY: the lane is this thread's until it clears `busy`.
            work(unsafe { lane.as_mut() });
        }
        slot.busy.store(false, Release);
    }

    /// Lends `work` each lane that no thread holds.
    pub(super) fn each_idle(&self, work: &mut dyn FnMut(&mut Lane)) {
        // Lanes come into use from the lowest, and looking at a slot makes it resident.
        for (number, slot) in self.slots.iter().enumerate() {
            if !slot.take() {
                continue;
            }
            // SAFETY: this thread set `busy`, so the slot and its lane are its own.
            let lane = unsafe { (*slot.lane.get()).map(|mut lane| lane.as_mut()) };
            let was_used = lane.map(&mut *work).is_some();
            slot.busy.store(false, Release);
            if !was_used && number >= USUAL_LANES {
                break;
            }
        }
    }

    #[cold]
    fn take_another(&self, busy: usize) -> usize {
        let mut round = 0;
        loop {
            // The lowest, so that few lanes come into use.
            let lanes = if round < PATIENCE { USUAL_LANES } else { LANES };
            let mut others = self.slots.iter().enumerate().take(lanes);
            match others.find(|&(number, slot)| (number != busy || round > 0) && slot.take()) {
                Some((number, _)) => return number,
                None => schedule::pause(&mut round),
            }
        }
    }

    #[cold]
    fn open(&self, number: usize, output: &Output) -> Option<NonNull<Lane>> {
        let mut lane = reserve::<Lane>()
            .inspect_err(|&failure| output.fail(failure))
            .ok()?;
        // SAFETY: zeros are a valid lane, and the caller holds the slot.
        unsafe {
            lane.as_mut().stream.number = number as u16;
            *self.slots[number % LANES].lane.get() = Some(lane);
        }
        Some(lane)
    }
}

impl Slot {
    #[inline(always)]
    fn take(&self) -> bool {
        if self.busy.load(Relaxed) {
            return false;
        }
        if !process::is_single_threaded() {
            return !self.busy.swap(true, Acquire);
        }
        // Only a signal handler can come between, and it has let go by the time that it returns.
        self.busy.store(true, Relaxed);
        compiler_fence(SeqCst);
        true
    }
}
