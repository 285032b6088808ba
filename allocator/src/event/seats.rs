//! Who is inside which handler, and which ranges are being released, without a shared write.
//!
//! A thread takes a seat with one compare-and-swap and leaves it with a plain store. It tries the
//! seat it had last, so threads drift apart until each keeps a cache line to itself. Nothing is
//! held between events, so a thread's exit needs no hook. When every seat is taken a thread
//! stands: it counts itself in a shared word, and never waits.
//!
//! One word says both things, so that a release with one handler costs one atomic operation:
//!
//! ```text
//! 63                    14 13                    8      7      6           0
//! | start, in units       | log2 of bytes, less 1 | is release | 1 + handler |   0: none
//! ```
//!
//! Ordering: taking a seat is sequentially consistent, and so is looking for sitters. A thread
//! that sits and then reads a flag, and one that writes the flag and then looks, cannot both miss
//! the other. Leaving is a release, so whoever finds the seat empty sees all that was done in it.
//!
//! Calls only `sync`; loom compiles this file.

use core::ops::Range;
use core::sync::atomic::Ordering::{Relaxed, Release, SeqCst};

use crate::sync::atomic::{AtomicU64, AtomicUsize};

const SEATS: usize = if cfg!(loom) { 2 } else { 256 };

/// How many handlers there can be.
pub const HANDLERS: usize = if cfg!(loom) { 2 } else { 64 };

const HANDLER_BITS: u64 = 0x7f;
const RELEASE: u64 = 0x80;
const UNIT: usize = 4096;

/// A range as a seat holds it: rounded out, to as much as twice its size.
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
        let order = (more | (UNIT - 1)).ilog2();
        Self((start as u64) << 2 | u64::from(order) << 8 | RELEASE)
    }

    /// The word for a seat.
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
struct Seat([AtomicU64; 2]);

/// All zeros at first, so that seats nobody used take no memory.
#[cfg_attr(loom, derive(Default))]
#[repr(C)]
pub struct Seats {
    /// No seat after this one was ever taken.
    reach: AtomicUsize,
    /// Threads that found no seat: those that release, then those in each handler.
    standing: [AtomicUsize; 1 + HANDLERS],
    seats: [Seat; SEATS],
}

/// Where a thread sits or stands, and what for. It must go back to [`Seats::leave`].
#[derive(Clone, Copy)]
#[must_use]
#[repr(C)]
pub struct Ticket {
    /// The seat to try first next time. Past the last one for a thread that stands.
    pub seat: usize,
    word: u64,
}

impl Ticket {
    /// One that stands for nothing.
    #[cfg(not(loom))]
    pub const NONE: Self = Self { seat: 0, word: 0 };

    #[cfg(not(loom))]
    #[inline(always)]
    pub fn is_none(self) -> bool {
        self.word == 0
    }
}

impl Seats {
    #[cfg(not(loom))]
    pub const fn new() -> Self {
        Self {
            reach: AtomicUsize::new(0),
            standing: [const { AtomicUsize::new(0) }; 1 + HANDLERS],
            seats: [const { Seat([const { AtomicU64::new(0) }; 2]) }; SEATS],
        }
    }

    /// Announces a call to `handler`, a release of `span`, or both. Tries the seat `hint` first,
    /// which is 0 or that of an earlier ticket.
    #[inline(always)]
    pub fn enter(&self, hint: usize, handler: Option<usize>, span: Span) -> Ticket {
        self.try_enter(hint, handler, span).unwrap_or_else(|| {
            let word = span.with(handler);
            let seat = self.search(hint, word);
            order_sequentially();
            Ticket { seat, word }
        })
    }

    /// As [`enter`](Self::enter), but tries no other seat.
    #[inline(always)]
    pub fn try_enter(&self, hint: usize, handler: Option<usize>, span: Span) -> Option<Ticket> {
        let (seat, word) = (hint % SEATS, span.with(handler));
        let is_seated = self.try_seat(seat, word);
        order_sequentially();
        is_seated.then_some(Ticket { seat, word })
    }

    #[inline(always)]
    fn try_seat(&self, index: usize, word: u64) -> bool {
        let place = self.seats[index % SEATS].place_for(word);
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
        for index in (0..SEATS).map(|step| (first + step) % SEATS) {
            if index > self.reach.load(SeqCst) {
                self.reach.fetch_max(index, SeqCst);
            }
            if self.try_seat(index, word) {
                return index;
            }
        }
        self.counts(word)
            .for_each(|count| _ = count.fetch_add(1, SeqCst));
        SEATS
    }

    /// Ends the call that `ticket` announced, and returns the ticket for its `span` alone.
    #[inline(always)]
    pub fn end_call(&self, ticket: Ticket, span: Span) -> Ticket {
        let word = span.0;
        self.reduce(ticket, word);
        Ticket { word, ..ticket }
    }

    /// Ends all that `ticket` announced.
    #[inline(always)]
    pub fn leave(&self, ticket: Ticket) {
        if ticket.word != 0 {
            self.reduce(ticket, 0);
        }
    }

    #[inline(always)]
    fn reduce(&self, ticket: Ticket, rest: u64) {
        match self.seats.get(ticket.seat) {
            Some(seat) => seat.place_for(ticket.word).store(rest, Release),
            None => self.stop_standing(ticket.word ^ rest),
        }
    }

    #[cold]
    #[inline(never)]
    fn stop_standing(&self, word: u64) {
        for count in self.counts(word) {
            // It is zero already if the thread forked while it stood.
            let _ = count.fetch_update(Release, Relaxed, |count| count.checked_sub(1));
        }
    }

    /// Where a standing thread counts itself for `word`.
    fn counts(&self, word: u64) -> impl Iterator<Item = &AtomicUsize> {
        let handler = Some((word & HANDLER_BITS) as usize).filter(|&handler| handler != 0);
        let indices = handler
            .into_iter()
            .chain((word & RELEASE != 0).then_some(0));
        indices.filter_map(|index| self.standing.get(index))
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

    fn any(&self, standing: usize, matches: impl Fn(u64) -> bool) -> bool {
        order_sequentially();
        self.used().any(|place| matches(place.load(SeqCst)))
            || self.standing[standing].load(SeqCst) != 0
    }

    fn used(&self) -> impl Iterator<Item = &AtomicU64> {
        let seats = self.seats.iter().take(1 + self.reach.load(SeqCst));
        seats.flat_map(|seat| &seat.0)
    }

    /// Forgets everyone, in the child of a fork, where they no longer exist.
    #[cfg(not(loom))]
    pub fn clear(&self) {
        // Reading first spares the child a copy of the page.
        let taken = self.used().filter(|place| place.load(Relaxed) != 0);
        taken.for_each(|place| place.store(0, Relaxed));
        let counted = self
            .standing
            .iter()
            .filter(|count| count.load(Relaxed) != 0);
        counted.for_each(|count| count.store(0, Relaxed));
    }
}

impl Seat {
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
