//! How often a thread reads the clock, so that decay follows time and not the number of frees.
//!
//! The fast path of `free` reads no clock, and a bin's credit can last for hundreds of frees. At a few
//! frees a second that is minutes. So a thread that is seen to free slowly gets little credit at a time.

use core::cell::Cell;

/// A thread is slow if this many milliseconds pass between two readings.
const SLOW_GAP: u64 = 50;
/// It is fast again after this many readings in a row that show the same time.
const FAST_AFTER: u8 = 8;
/// A fast thread reads the clock on one in this many visits, or twice as often while the heap
/// is holding memory.
const EVERY: u8 = 4;
const SLOW_CREDIT: u16 = 3;
/// A fast thread that is about to slow down gets no more while the heap is holding memory.
const HOLDING_CREDIT: u16 = 128;

/// Zero bytes are a slow thread that has never read it.
pub(crate) struct Clock {
    /// The last reading, in milliseconds.
    read_at: Cell<u64>,
    /// When the next GC of the cache is due.
    pub(crate) next_gc: Cell<u64>,
    /// The credit that a bin gets beyond [`SLOW_CREDIT`].
    extra_credit: Cell<u16>,
    /// Readings that showed the same time or, for a fast thread, visits that read none.
    count: Cell<u8>,
}

impl Clock {
    /// The most credit that a bin should have.
    #[inline]
    pub(crate) fn credit(&self) -> u16 {
        SLOW_CREDIT + self.extra_credit.get()
    }

    /// Whether this visit to the slow path should read the clock.
    #[inline]
    pub(crate) fn is_due(&self, is_holding: bool) -> bool {
        if self.credit() == SLOW_CREDIT || is_holding && self.credit() > HOLDING_CREDIT {
            return true;
        }
        self.count.set(self.count.get() + 1 + u8::from(is_holding));
        self.count.get() >= EVERY
    }

    /// Notes a reading, and sets the credit by it. Returns the milliseconds since the last, if any.
    #[inline]
    pub(crate) fn note(&self, now: u64, is_holding: bool) -> u64 {
        let before = self.read_at.replace(now);
        let gap = if before == 0 {
            0
        } else {
            now.saturating_sub(before)
        };
        let was_slow = self.credit() == SLOW_CREDIT;
        let count = if was_slow && gap == 0 {
            self.count.get() + 1
        } else {
            0
        };
        self.count.set(count % FAST_AFTER);
        let credit = match is_holding {
            _ if gap >= SLOW_GAP || was_slow && count < FAST_AFTER => SLOW_CREDIT,
            true => HOLDING_CREDIT,
            false => u16::MAX,
        };
        self.extra_credit.set(credit - SLOW_CREDIT);
        gap
    }
}
