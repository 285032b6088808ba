//! Cache sizing: how many blocks a cache bin holds and fetches, judged by how its thread uses it.
//!
//! A bin starts tiny, so that an idle thread costs little, and grows to a usual capacity as it is
//! used. It grows further only if it swings between full and empty: the thread then frees and
//! allocates in waves, and a bin that holds a whole wave never visits the slabs.

use core::cell::Cell;

use crate::slab::SizeClass;

/// A bin is too small if it runs empty within this many slow-path visits of being flushed.
const SWING_VISITS: u8 = 4;
/// A medium class is accumulating once its allocations lead its frees by more than a bin holds.
const ACCUMULATING: usize = 64;
/// A medium bin fetches no more blocks at once, and about no more bytes.
const MOST_IN_MEDIUM_BATCH: usize = 16;
const MEDIUM_BATCH_BYTES: usize = 64 << 10;
/// About what a relay holds, and how many flushes between two cache GCs show that a bin is none.
const RELAY_BYTES: usize = 16 << 10;
const BUSY: u8 = u8::MAX;

/// Which way blocks last moved between a bin and the arena.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Transfer {
    None,
    Refill,
    Flush,
}

/// What a bin's recent visits to the slow path have shown.
pub(crate) struct Sizing {
    /// How many blocks the last refill fetched.
    batch: Cell<u16>,
    last_transfer: Cell<Transfer>,
    /// By how many blocks allocations have lately outrun frees.
    lead: Cell<u8>,
    /// Slow-path visits since the last transfer, which only renewed the bin's credit.
    idle_visits: Cell<u8>,
    /// Whether there was a visit since the last [`take_used`](Self::take_used).
    used: Cell<bool>,
    /// Whether a transfer cache had blocks for the bin when it had nowhere to put them.
    wants_storage: Cell<bool>,
    /// Flushes since the last cache GC. At [`BUSY`], where a refill puts it too, it stays.
    flushes: Cell<u8>,
}

impl Sizing {
    /// No bin holds more blocks.
    pub(crate) const MOST: usize = 8192;

    pub(super) fn new() -> Self {
        Self {
            batch: Cell::new(0),
            last_transfer: Cell::new(Transfer::None),
            lead: Cell::new(0),
            idle_visits: Cell::new(0),
            used: Cell::new(false),
            wants_storage: Cell::new(false),
            flushes: Cell::new(0),
        }
    }

    /// The capacity that a bin in steady use has.
    #[inline]
    pub(crate) fn usual_capacity(class: SizeClass) -> usize {
        match class.size() {
            ..=64 => 512,
            65..=128 => 256,
            129..=512 => 128,
            size if class.index() >= SizeClass::MEDIUM_END => ((128 << 10) >> size.ilog2()).max(4),
            _ => 64,
        }
    }

    /// The capacity of a *relay*, if this is one: a bin whose thread allocates no such blocks, and
    /// frees them at a modest rate. It needs only enough of them to be worth a lock.
    #[inline]
    pub(crate) fn relay_capacity(&self, class: SizeClass) -> Option<usize> {
        (self.flushes.get() < BUSY).then(|| (RELAY_BYTES / class.size().max(1)).clamp(4, 128))
    }

    /// The capacity after `capacity` on the way to the usual one.
    #[inline]
    pub(crate) fn next_capacity(class: SizeClass, capacity: usize) -> usize {
        (capacity * 4).max(8).min(Self::usual_capacity(class))
    }

    /// The capacity past which waves are not worth holding: about 1 MiB of blocks.
    #[inline]
    pub(crate) fn greatest_capacity(class: SizeClass) -> usize {
        ((1 << 20) >> class.size().max(1).ilog2()).min(Self::MOST)
    }

    /// Notes that the bin is empty. Returns how many blocks to fetch, which doubles each time, and
    /// whether the bin is too small.
    #[inline]
    pub(crate) fn note_refill(&self, class: SizeClass) -> (usize, bool) {
        let swings = self.note_transfer(Transfer::Refill);
        let batch = match self.last_batch() {
            0 => (256 >> class.size().max(1).ilog2()).clamp(1, 4),
            last => (last * 2).min(Self::usual_capacity(class) / 2),
        };
        self.batch.set(batch as u16);
        (batch, swings)
    }

    #[inline]
    pub(crate) fn last_batch(&self) -> usize {
        self.batch.get().into()
    }

    /// Notes that the bin is full. True if it was at the last visit too, as in a long run of frees.
    #[inline]
    pub(crate) fn note_flush(&self) -> bool {
        let again = self.last_transfer.get() == Transfer::Flush && self.idle_visits.get() == 0;
        self.note_transfer(Transfer::Flush);
        again
    }

    /// True if the bin was lately flushed, and has not been refilled since.
    pub(crate) fn is_flushing(&self) -> bool {
        self.last_transfer.get() == Transfer::Flush && self.idle_visits.get() < SWING_VISITS
    }

    /// Notes that a medium bin is empty, having got `pushes` blocks since it last was. True if the
    /// program is accumulating such blocks, and not turning them over.
    #[inline]
    pub(crate) fn note_medium_miss(&self, pushes: usize) -> bool {
        self.note_transfer(Transfer::Refill);
        let fetched = usize::from(self.batch.take());
        let frees = pushes.saturating_sub(fetched);
        let lead = (usize::from(self.lead.get()) + 1 + fetched).saturating_sub(frees * 4);
        self.lead.set(lead.min(2 * ACCUMULATING) as u8);
        lead > ACCUMULATING
    }

    /// How many blocks of the medium `class` to fetch: more, the further allocations lead.
    #[inline]
    pub(crate) fn medium_batch(&self, class: SizeClass) -> usize {
        let most = (MEDIUM_BATCH_BYTES >> class.size().max(1).ilog2()).min(MOST_IN_MEDIUM_BATCH);
        (usize::from(self.lead.get()) / 2).min(most)
    }

    /// Notes that a medium bin was filled with `count` new blocks.
    #[inline]
    pub(crate) fn note_fetched(&self, count: usize) {
        self.batch.set(count as u16);
    }

    /// Notes a slow-path visit at which no block had to move.
    #[inline]
    pub(crate) fn note_idle_visit(&self) {
        (self.idle_visits).set(self.idle_visits.get().saturating_add(1));
        self.used.set(true);
    }

    /// True if the bin has visited the slow path since the last call.
    pub(crate) fn take_used(&self) -> bool {
        self.flushes.set(self.flushes.get() / BUSY * BUSY);
        self.used.replace(false)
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
        self.flushes.set(0);
        self.last_transfer.set(Transfer::None);
    }

    /// True if blocks lately moved the other way.
    #[inline]
    fn note_transfer(&self, transfer: Transfer) -> bool {
        self.used.set(true);
        self.flushes.set(match transfer {
            Transfer::Refill => BUSY,
            _ => self.flushes.get().saturating_add(1),
        });
        let before = self.last_transfer.replace(transfer);
        let idle_visits = self.idle_visits.replace(0);
        before != transfer && before != Transfer::None && idle_visits < SWING_VISITS
    }
}
