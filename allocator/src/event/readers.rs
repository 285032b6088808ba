//! Reader slots: which handlers are being called, and which ranges are being released.
//!
//! They work like hazard pointers. A thread claims a slot with one compare-and-swap and leaves it
//! with a plain store. It first tries the slot that it had last, so threads drift apart until each
//! keeps a cache line to itself. Nothing is held between events, so a thread's exit needs no hook.
//! When every slot is taken, a thread adds itself to a shared overflow counter and never waits.
//!
//! One word says both things, so that a release with one handler costs one atomic operation:
//!
//! ```text
//! 63                    14 13                    8      7      6           0
//! | start, in units       | log2 of bytes, less 1 | is release | 1 + handler |   0: none
//! ```
//!
//! Ordering: claiming a slot is sequentially consistent, and so is scanning the slots. A thread
//! that claims and then reads a flag, and one that writes the flag and then scans, cannot both miss
//! the other. Leaving is a release, so whoever finds the slot empty sees all that was done in it.
//!
//! Calls only `sync`; loom compiles this file.

use core::ops::Range;
use core::sync::atomic::Ordering::{Relaxed, Release, SeqCst};

use crate::sync::atomic::{AtomicU64, AtomicUsize};

const SLOTS: usize = if cfg!(loom) { 2 } else { 256 };

/// How many handlers there can be.
pub const HANDLERS: usize = if cfg!(loom) { 2 } else { 64 };

const HANDLER_BITS: u64 = 0x7f;
const RELEASE: u64 = 0x80;
/// Announces nothing, and yet keeps a slot from being claimed.
#[cfg(not(loom))]
const TOMBSTONE: u64 = 0x100;
const UNIT: usize = 4096;

/// A range as a slot holds it: rounded out, to as much as twice its size.
#[derive(Clone, Copy)]
pub struct Span(u64);

impl Span {
    pub const NONE: Self = Self(0);

    #[inline]
    pub fn covering(range: Range<usize>) -> Self {
        let start = range.start.min(usize::MAX >> 2) & !(UNIT - 1);
        Self::new(start, range.end.saturating_sub(start + 1))
    }

    /// From `start`, the first byte of a page below 2^62, to `more` bytes after it.
    #[inline(always)]
    pub fn new(start: usize, more: usize) -> Self {
        debug_assert!(start.is_multiple_of(UNIT) && start >> 62 == 0);
        let order = (more | (UNIT - 1)).ilog2();
        Self((start as u64) << 2 | u64::from(order) << 8 | RELEASE)
    }

    /// The word for a slot.
    #[inline(always)]
    fn with(self, handler: Option<usize>) -> u64 {
        self.0 | handler.map_or(0, |handler| 1 + (handler % HANDLERS) as u64)
    }

    fn meets(self, range: &Range<usize>) -> bool {
        let (start, order) = ((self.0 >> 14) as usize * UNIT, self.0 >> 8 & 0x3f);
        let last = start.saturating_add(usize::MAX >> (63 - order));
        self.0 & RELEASE != 0 && start < range.end && range.start <= last
    }
}

/// Two cache lines, since some processors fetch them in pairs. A thread calls further handlers
/// while it releases, so there is a word for calls alone, and one for a release.
#[cfg_attr(loom, derive(Default))]
#[repr(align(128))]
struct ReaderSlot([AtomicU64; 2]);

/// All zeros at first, so that slots nobody used take no memory.
#[cfg_attr(loom, derive(Default))]
#[repr(C)]
pub struct Readers {
    /// No slot after this one was ever taken.
    highest_used: AtomicUsize,
    /// Counts the threads that found no slot: those that release, then those in each handler.
    overflow: [AtomicUsize; 1 + HANDLERS],
    slots: [ReaderSlot; SLOTS],
}

/// A thread's hold on a slot or on the overflow counters. It must go back to [`Readers::leave`].
#[derive(Clone, Copy)]
#[must_use]
#[repr(C)]
pub struct Claim {
    /// The slot to try first next time. Past the last one if none was free.
    pub slot: usize,
    word: u64,
}

impl Claim {
    /// One that holds nothing.
    #[cfg(not(loom))]
    pub const NONE: Self = Self { slot: 0, word: 0 };

    #[cfg(not(loom))]
    #[inline(always)]
    pub fn is_none(self) -> bool {
        self.word == 0
    }
}

impl Readers {
    #[cfg(not(loom))]
    pub const fn new() -> Self {
        Self {
            highest_used: AtomicUsize::new(0),
            overflow: [const { AtomicUsize::new(0) }; 1 + HANDLERS],
            slots: [const { ReaderSlot([const { AtomicU64::new(0) }; 2]) }; SLOTS],
        }
    }

    /// Announces a call to `handler`, a release of `span`, or both. Tries the slot `hint` first,
    /// which is 0 or that of an earlier claim.
    #[inline(always)]
    pub fn enter(&self, hint: usize, handler: Option<usize>, span: Span) -> Claim {
        self.try_enter(hint, handler, span).unwrap_or_else(|| {
            let word = span.with(handler);
            let slot = self.search(hint, word);
            order_sequentially();
            Claim { slot, word }
        })
    }

    /// As [`enter`](Self::enter), but tries no other slot.
    #[inline(always)]
    pub fn try_enter(&self, hint: usize, handler: Option<usize>, span: Span) -> Option<Claim> {
        let (slot, word) = (hint % SLOTS, span.with(handler));
        let is_claimed = self.try_claim(slot, word);
        order_sequentially();
        is_claimed.then_some(Claim { slot, word })
    }

    #[inline(always)]
    fn try_claim(&self, index: usize, word: u64) -> bool {
        let place = self.slots[index % SLOTS].place_for(word);
        // A signal handler that comes between the load and the store has left again by the store.
        #[cfg(not(loom))]
        if crate::sync::elision::is_single_threaded() && place.load(Relaxed) == 0 {
            place.store(word, Relaxed);
            return true;
        }
        place.compare_exchange(0, word, SeqCst, Relaxed).is_ok()
    }

    #[cold]
    #[inline(never)]
    fn search(&self, first: usize, word: u64) -> usize {
        for index in (0..SLOTS).map(|step| (first + step) % SLOTS) {
            if index > self.highest_used.load(SeqCst) {
                self.highest_used.fetch_max(index, SeqCst);
            }
            if self.try_claim(index, word) {
                return index;
            }
        }
        self.counts(word)
            .for_each(|count| _ = count.fetch_add(1, SeqCst));
        SLOTS
    }

    /// Ends the call that `claim` announced, and returns the claim for its `span` alone.
    #[inline(always)]
    pub fn end_call(&self, claim: Claim, span: Span) -> Claim {
        let word = span.0;
        self.reduce(claim, word);
        Claim { word, ..claim }
    }

    /// Ends all that `claim` announced.
    #[inline(always)]
    pub fn leave(&self, claim: Claim) {
        if claim.word != 0 {
            self.reduce(claim, 0);
        }
    }

    #[inline(always)]
    fn reduce(&self, claim: Claim, rest: u64) {
        match self.slots.get(claim.slot) {
            Some(slot) => slot.place_for(claim.word).store(rest, Release),
            None => self.leave_overflow(claim.word ^ rest),
        }
    }

    #[cold]
    #[inline(never)]
    fn leave_overflow(&self, word: u64) {
        for count in self.counts(word) {
            // It is zero already if the thread forked while it was counted.
            let _ = count.fetch_update(Release, Relaxed, |count| count.checked_sub(1));
        }
    }

    /// The overflow counters that stand in for a slot that holds `word`.
    fn counts(&self, word: u64) -> impl Iterator<Item = &AtomicUsize> {
        let handler = Some((word & HANDLER_BITS) as usize).filter(|&handler| handler != 0);
        let indices = handler
            .into_iter()
            .chain((word & RELEASE != 0).then_some(0));
        indices.filter_map(|index| self.overflow.get(index))
    }

    /// Whether a thread is in `handler`, or about to find that it may not enter.
    pub fn is_calling(&self, handler: usize) -> bool {
        let code = 1 + handler % HANDLERS;
        self.any(code, |word| word & HANDLER_BITS == code as u64)
    }

    /// Whether a release that may touch `range` is under way.
    pub fn is_releasing(&self, range: Range<usize>) -> bool {
        self.any(0, |word| Span(word).meets(&range))
    }

    fn any(&self, counter: usize, matches: impl Fn(u64) -> bool) -> bool {
        order_sequentially();
        self.used().any(|place| matches(place.load(SeqCst)))
            || self.overflow[counter].load(SeqCst) != 0
    }

    fn used(&self) -> impl Iterator<Item = &AtomicU64> {
        let slots = self.slots.iter().take(1 + self.highest_used.load(SeqCst));
        slots.flat_map(|slot| &slot.0)
    }

    /// Forgets every call and release, in the child of a fork.
    ///
    /// The slots stay taken. One may be the forking thread's, and its plain store on leaving must
    /// not erase the claim of a thread that the child has started since.
    #[cfg(not(loom))]
    pub fn clear(&self) {
        // Reading first spares the child a copy of the page.
        let taken = self.used().filter(|place| place.load(Relaxed) != 0);
        taken.for_each(|place| place.store(TOMBSTONE, Relaxed));
        let counted = self
            .overflow
            .iter()
            .filter(|count| count.load(Relaxed) != 0);
        counted.for_each(|count| count.store(0, Relaxed));
    }
}

impl ReaderSlot {
    #[inline(always)]
    fn place_for(&self, word: u64) -> &AtomicU64 {
        &self.0[usize::from(word & RELEASE != 0)]
    }
}

/// Loom takes `SeqCst` accesses for acquire and release, and keeps their total order for fences only.
#[inline(always)]
fn order_sequentially() {
    #[cfg(loom)]
    loom::sync::atomic::fence(SeqCst);
}

#[cfg(all(test, not(loom)))]
mod tests {
    use super::*;

    #[test]
    fn a_span_covers_its_range_and_at_most_as_much_again() {
        let sizes = [1, UNIT, UNIT + 1, 5 * UNIT, 1 << 40, usize::MAX];
        for start in [0, UNIT - 1, 1 << 47, 1 << 63, usize::MAX - 1] {
            for end in sizes.map(|size| start.saturating_add(size)) {
                let span = Span::covering(start..end);
                assert!(span.meets(&(start..start + 1)) && span.meets(&(end - 1..end)));
                if end < 1 << 62 {
                    let beyond = end + (end - start) + 3 * UNIT;
                    assert!(!span.meets(&(0..start / UNIT * UNIT)));
                    assert!(!span.meets(&(beyond..usize::MAX)));
                }
            }
        }
    }
}
