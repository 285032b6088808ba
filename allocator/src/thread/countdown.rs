//! A thread's way to its next sample point.

use core::cell::Cell;

/// Zeros are a countdown that was never drawn, and lets no block pass.
pub(crate) struct Countdown {
    /// The first block to have more bytes than this is picked.
    left: Cell<usize>,
    /// The sample interval that it was drawn for.
    interval: Cell<usize>,
}

impl Countdown {
    /// Runs `allocate` and counts its block, unless one of `size` is to be picked.
    #[inline(always)]
    pub(crate) fn unless_due<T>(
        &self,
        size: usize,
        allocate: impl FnOnce() -> Option<T>,
    ) -> Option<T> {
        // Subtracting first, and undoing that, makes the usual case two instructions.
        let (left, is_due) = self.left.get().overflowing_sub(size);
        self.left.set(left);
        let block = if is_due { None } else { allocate() };
        if block.is_none() {
            self.undo(size);
        }
        block
    }

    /// Counts a block of `size` and returns true, unless it is to be picked.
    #[inline(always)]
    pub(crate) fn passes(&self, size: usize) -> bool {
        self.unless_due(size, || Some(())).is_some()
    }

    /// Takes back a block that passed and is going to be counted again, which would double its chance.
    #[inline(always)]
    pub(crate) fn undo(&self, size: usize) {
        // Otherwise the compiler keeps the old value in a register, at two instructions' cost.
        core::sync::atomic::compiler_fence(core::sync::atomic::Ordering::SeqCst);
        self.left.set(self.left.get().wrapping_add(size));
    }

    pub(crate) fn left(&self) -> usize {
        self.left.get()
    }

    #[inline(always)]
    pub(crate) fn is_for(&self, interval: usize) -> bool {
        self.interval.get() == interval
    }

    pub(crate) fn restart(&self, left: usize, interval: usize) {
        self.left.set(left);
        self.interval.set(interval);
    }
}
