//! How large a bin should be, judged by how its thread uses it.
//!
//! A bin starts tiny, so that an idle thread costs little, and grows to a usual size as it is used.
//! It grows further only when it overflows and runs dry in quick succession: the thread then frees
//! and allocates in waves, and a bin that holds a whole wave never visits the slabs.

use core::cell::Cell;

use super::Bin;
use crate::slab::SizeClass;

/// A bin that turned within this many quiet renewals of credit is too small.
const QUICK: u8 = 4;
/// More middle blocks than a bin holds.
const PILE: usize = 64;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Trend {
    Unknown,
    RunningDry,
    Overflowing,
}

/// What a bin's recent visits to the slow path have shown.
pub(crate) struct Pace {
    /// The size of the last refill.
    batch: Cell<u16>,
    trend: Cell<Trend>,
    /// By how much allocations have lately outrun frees.
    pile: Cell<u8>,
    /// Renewals of credit since blocks last moved.
    calm: Cell<u8>,
    /// Whether there was a visit since the last [`take_active`](Self::take_active).
    active: Cell<bool>,
    /// Whether a depot had blocks for the bin when it had nowhere to put them.
    wants_storage: Cell<bool>,
}

impl Pace {
    pub(super) fn new() -> Self {
        Self {
            batch: Cell::new(0),
            trend: Cell::new(Trend::Unknown),
            pile: Cell::new(0),
            calm: Cell::new(0),
            active: Cell::new(false),
            wants_storage: Cell::new(false),
        }
    }

    /// The capacity that a bin in steady use has.
    #[inline]
    pub(crate) fn usual_capacity(class: SizeClass) -> usize {
        match class.size() {
            ..=64 => 512,
            65..=128 => 256,
            129..=512 => 128,
            _ => 64,
        }
    }

    /// The capacity after `capacity` on the way to the usual one.
    #[inline]
    pub(crate) fn next_capacity(class: SizeClass, capacity: usize) -> usize {
        (capacity * 4).max(8).min(Self::usual_capacity(class))
    }

    /// The capacity past which waves are not worth holding.
    #[inline]
    pub(crate) fn greatest_capacity(class: SizeClass) -> usize {
        ((1 << 20) >> class.size().max(1).ilog2()).min(Bin::MOST)
    }

    /// Notes that the bin is empty. Returns how many blocks to fetch, and whether it is too small.
    #[inline]
    pub(crate) fn run_dry(&self, class: SizeClass) -> (usize, bool) {
        let turned = self.turn(Trend::RunningDry);
        let batch = match self.last_batch() {
            0 => (256 >> class.size().max(1).ilog2()).clamp(1, 4),
            last => (last * 2).min(Self::usual_capacity(class) / 2),
        };
        self.batch.set(batch as u16);
        (batch, turned)
    }

    /// The size of the last refill from the slabs.
    #[inline]
    pub(crate) fn last_batch(&self) -> usize {
        self.batch.get().into()
    }

    /// Notes that blocks had to leave the bin. True if that was so last time too.
    #[inline]
    pub(crate) fn overflow(&self) -> bool {
        let again = self.trend.get() == Trend::Overflowing && self.calm.get() == 0;
        self.turn(Trend::Overflowing);
        again
    }

    /// True if blocks last moved out of the bin, not into it.
    pub(crate) fn is_overflowing(&self) -> bool {
        self.trend.get() == Trend::Overflowing && self.calm.get() < QUICK
    }

    /// Notes that a middle bin is empty, after `frees` into it since it last was. True if the
    /// program is piling such blocks up, and not turning them over.
    #[inline]
    pub(crate) fn is_piling_up(&self, frees: usize) -> bool {
        self.turn(Trend::RunningDry);
        let lead = (usize::from(self.pile.get()) + 1).saturating_sub(frees * 4);
        self.pile.set(lead.min(2 * PILE) as u8);
        lead > PILE
    }

    /// Notes that credit ran out with room to spare.
    #[inline]
    pub(crate) fn stay_calm(&self) {
        self.calm.set(self.calm.get().saturating_add(1));
        self.active.set(true);
    }

    /// True if the bin was used since the last call.
    pub(crate) fn take_active(&self) -> bool {
        self.active.replace(false)
    }

    pub(crate) fn want_storage(&self) {
        self.wants_storage.set(true);
    }

    /// True if the bin should be given storage before it is refilled.
    #[inline]
    pub(crate) fn take_wants_storage(&self) -> bool {
        self.wants_storage.replace(false)
    }

    /// Starts over.
    pub(crate) fn reset(&self) {
        self.batch.set(0);
        self.trend.set(Trend::Unknown);
    }

    #[inline]
    fn turn(&self, trend: Trend) -> bool {
        self.active.set(true);
        let (before, calm) = (self.trend.replace(trend), self.calm.replace(0));
        before != trend && before != Trend::Unknown && calm < QUICK
    }
}
