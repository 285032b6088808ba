//! Picks the blocks of a heap that does not do so itself.

use core::cell::Cell;

use tapmalloc_trace::sampling::{RANDOM_STEP, distance};

/// One thread's way to its next sample point. Zeros must be [seeded](Self::seed).
pub(super) struct Countdown {
    /// The first block to have more bytes than this is picked.
    left: Cell<u64>,
    random: Cell<u64>,
}

impl Countdown {
    pub(super) fn seed(&self, seed: u64, interval: u64) {
        self.random.set(seed);
        self.draw(interval);
    }

    /// Counts a block, and tells whether it is picked.
    pub(super) fn picks(&self, size: u64, interval: u64) -> bool {
        let left = self.left.get().checked_sub(size.max(1));
        left.map_or_else(|| self.draw(interval), |left| self.left.set(left));
        left.is_none()
    }

    fn draw(&self, interval: u64) {
        self.random.set(self.random.get().wrapping_add(RANDOM_STEP));
        self.left.set(distance(self.random.get(), interval));
    }
}
