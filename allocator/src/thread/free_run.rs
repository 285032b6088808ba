//! Noticing that a thread is freeing all that it has, perhaps to go to sleep.
//!
//! The last blocks of such a run would stay in its cache, and pin a slab or more for each class. So
//! the end of a long run all but bypasses the cache. A thread that turns out to go on working pays for that
//! with slower frees, and needs a run four times as long the next time. So does the next thread
//! of its arena if it exits, which empties the cache anyway.

use core::cell::Cell;

/// A shorter run never bypasses the cache.
const LEAST: usize = 1 << 20;
/// Little more than this is freed past the cache in one run, which bounds what a wrong guess costs.
const MOST_BYPASSED: usize = 5 << 19;
/// How far a run goes between two looks at what is left.
const STEP: usize = 128 << 10;
/// A cache seldom holds more, so a thread that has more than this is not near its end.
const NEAR_END: usize = 8 << 20;

/// All in bytes. Zero bytes are a thread that has freed nothing.
pub(crate) struct FreeRun {
    /// Flushed from the cache since it was last refilled.
    flushed: Cell<usize>,
    /// Allocated from the arenas and not yet flushed.
    held: Cell<usize>,
    /// What `flushed` was at the last look.
    looked_at: Cell<usize>,
    /// How much longer than [`LEAST`] a run must be.
    pub(crate) penalty: Cell<usize>,
    /// What may yet bypass the cache.
    bypass: Cell<usize>,
}

impl FreeRun {
    /// The thread has allocated `bytes` from an arena, which ends the run.
    #[inline]
    pub(crate) fn note_allocated(&self, bytes: usize) {
        self.held.set(self.held.get().saturating_add(bytes));
        self.flushed.set(0);
        self.looked_at.set(0);
        self.bypass.set(0);
    }

    /// The thread has been asleep, so a guess that it will be again is a good one.
    pub(crate) fn note_sleep(&self) {
        self.penalty.set(0);
    }

    #[inline]
    pub(crate) fn note_flushed(&self, bytes: usize) {
        self.flushed.set(self.flushed.get().saturating_add(bytes));
        self.held.set(self.held.get().saturating_sub(bytes));
    }

    /// Whether to empty the cache and bypass it from here on. `in_arena` gives what the thread's
    /// arena has in use, and `cached` how much of that is in this cache.
    #[inline(always)]
    pub(crate) fn is_ending(
        &self,
        in_arena: impl FnOnce() -> usize,
        cached: impl FnOnce() -> usize,
    ) -> bool {
        self.flushed.get() >= LEAST && self.look(in_arena, cached)
    }

    #[inline(never)]
    fn look(&self, in_arena: impl FnOnce() -> usize, cached: impl FnOnce() -> usize) -> bool {
        let flushed = self.flushed.get();
        if flushed
            < self
                .looked_at
                .get()
                .saturating_add(STEP)
                .max(LEAST + self.penalty.get())
        {
            return false;
        }
        self.looked_at.set(flushed);
        // Other threads may share the arena, and others may have freed what this one allocated.
        let held = in_arena().min(self.held.get());
        let left = if held < NEAR_END {
            held.saturating_sub(cached())
        } else {
            held
        };
        let is_ending = left <= MOST_BYPASSED;
        if is_ending {
            self.penalty
                .set((flushed + left).saturating_mul(4).min(usize::MAX / 2));
            self.bypass.set(left + left / 4);
        }
        is_ending
    }

    #[inline]
    pub(crate) fn is_bypassing(&self) -> bool {
        self.bypass.get() > 0
    }

    #[inline]
    pub(crate) fn note_bypassed(&self, bytes: usize) {
        self.bypass.set(self.bypass.get().saturating_sub(bytes));
    }
}
