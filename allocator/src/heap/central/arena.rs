//! An arena: its state behind a lock, and what other threads may learn of it without the lock.
//!
//! The counts and gauges only steer choices and guard nothing, so they need no ordering.

use core::sync::atomic::Ordering::Relaxed;
use core::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize};

use super::state::ArenaState;
use crate::slab::SizeClass;
use crate::sync::atomic::AtomicU32;
use crate::sync::{Lock, const_fn};

/// Zero bytes are arena 0, empty.
#[repr(C, align(64))]
pub(crate) struct Arena {
    pub(crate) index: u8,
    /// How many threads are bound to it.
    threads: AtomicU32,
    pub(crate) gauges: Gauges,
    /// By class, a moving mean of what blocks have beyond the size that was asked for, in 256ths of a
    /// byte, plus one. Only the requests that come here are seen, which is as good as a sample.
    pub(crate) rounding: [core::sync::atomic::AtomicU32; SizeClass::END],
    pub(crate) state: Lock<ArenaState>,
}

#[repr(C, align(64))]
pub(crate) struct Gauges {
    /// Recent copies of [`ArenaState::spare`], and of the occupied and dirty bytes of its chunks.
    pub(crate) spare: AtomicUsize,
    pub(crate) occupied: AtomicUsize,
    pub(crate) dirty: AtomicUsize,
    /// How many of the dirty bytes were lately faulted in ahead, at most. Decay clears it.
    pub(crate) ahead: AtomicUsize,
    /// The bytes of chunks and of sparse slabs that decay has yet to purge in this round.
    pub(crate) owed: [AtomicUsize; 2],
    /// Goes up with each allocation under the lock.
    pub(crate) allocations: AtomicUsize,
    /// `allocations` when a thread of another arena last looked.
    pub(crate) allocations_seen: AtomicUsize,
    /// When such a look last found it changed, in milliseconds.
    pub(crate) busy_at: AtomicU64,
    /// The penalty on runs of frees that its last thread left at exit; see `FreeRun`.
    pub(crate) run_penalty: AtomicUsize,
    /// Notes for the layers above, which clear them: an allocation had to wait for the lock, and
    /// the arena has been taking fresh pages.
    pub(crate) was_contended: AtomicBool,
    pub(crate) has_grown: AtomicBool,
}

impl Gauges {
    /// About the bytes in blocks that the program or a thread's cache has.
    pub(crate) fn in_use(&self) -> usize {
        let [spare, occupied, dirty] =
            [&self.spare, &self.occupied, &self.dirty].map(|it| it.load(Relaxed));
        (occupied + dirty).saturating_sub(spare)
    }
}

impl Arena {
    const_fn! {
        pub(super) fn new() -> Self {
            Self {
                index: 0,
                threads: AtomicU32::new(0),
                // SAFETY: each gauge is an atomic, for which zeros are valid.
                gauges: unsafe { core::mem::zeroed() },
                rounding: [const { core::sync::atomic::AtomicU32::new(0) }; _],
                state: Lock::new(ArenaState::new()),
            }
        }
    }

    #[inline]
    pub(crate) fn threads(&self) -> u32 {
        self.threads.load(Relaxed)
    }

    /// Counts a thread in if there is none. True if so.
    pub(crate) fn enter_if_vacant(&self) -> bool {
        self.threads() == 0 && (self.threads.compare_exchange(0, 1, Relaxed, Relaxed)).is_ok()
    }

    pub(crate) fn enter(&self) {
        self.threads.fetch_add(1, Relaxed);
    }

    pub(crate) fn leave(&self) {
        let before = self.threads.fetch_sub(1, Relaxed);
        debug_assert!(before > 0);
    }

    /// Counts every thread out, in the child of a `fork`.
    pub(crate) fn vacate(&self) {
        self.threads.store(0, Relaxed);
    }

    /// Notes that a block of `class` was asked for with `size`.
    #[inline(always)]
    pub(crate) fn note_rounding(&self, class: SizeClass, size: usize) {
        let (mean, new) = (
            &self.rounding[class.index()],
            (class.size().wrapping_sub(size) as u32) << 8,
        );
        let updated = match mean.load(Relaxed) {
            0 => new + 1,
            old => old - old / 16 + new / 16,
        };
        mean.store(updated, Relaxed);
    }

    /// Brings the gauges up to date with `state`, which is this arena's.
    #[inline]
    pub(crate) fn update_gauges(&self, state: &ArenaState) {
        debug_assert!(state.index == self.index);
        let gauges = &self.gauges;
        gauges.spare.store(state.spare(), Relaxed);
        gauges.dirty.store(state.chunks.totals().dirty, Relaxed);
        gauges.occupied.store(state.occupied(), Relaxed);
    }

    /// Notes that memory was allocated from `state`, which is this arena's.
    #[inline(always)]
    pub(crate) fn note_allocation(&self, state: &ArenaState) {
        let count = &self.gauges.allocations;
        count.store(count.load(Relaxed).wrapping_add(1), Relaxed);
        self.update_gauges(state);
        if state.prefault.is_due(&state.chunks) {
            self.gauges.has_grown.store(true, Relaxed);
        }
    }

    /// Runs `free`, which frees to the arena, under the lock, and notes if a purge is then due.
    #[inline(always)]
    pub(crate) fn free_with<T>(&self, free: impl FnOnce(&mut ArenaState) -> T) -> T {
        let mut state = self.state.lock();
        let result = free(&mut state);
        self.update_gauges(&state);
        let state = &mut *state;
        state.retention.note_freed(&state.chunks, &state.slabs);
        result
    }
}
