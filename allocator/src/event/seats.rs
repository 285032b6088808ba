//! Who is inside which handler, and which ranges are being released, without a shared write.
//!
//! A thread takes a seat with one compare-and-swap and leaves it with a plain store. It tries the
//! seat it had last, so threads drift apart until each keeps a cache line to itself. Nothing is
//! held between events, so a thread's exit needs no hook. When every seat is taken a thread
//! stands: it counts itself in a shared word, and never waits.
//!
//! Ordering: taking a seat is sequentially consistent, and so is looking for sitters. A thread
//! that sits and then reads a flag, and one that writes the flag and then looks, cannot both miss
//! the other. Leaving is a release, so whoever finds the seat empty sees all that was done in it.
//!
//! Calls only `sync`; loom compiles this file.

use core::ops::Range;
use core::sync::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};

use crate::sync::atomic::AtomicUsize;

const SEATS: usize = if cfg!(loom) { 2 } else { 256 };

/// How many handlers there can be.
pub const HANDLERS: usize = if cfg!(loom) { 2 } else { 64 };

/// What a thread is doing: a handler's number, or this.
const RELEASING: usize = HANDLERS;

/// Two cache lines, since some processors fetch them in pairs.
#[cfg_attr(loom, derive(Default))]
#[repr(align(128))]
struct Seat {
    /// One more than the activity, or zero. A thread calls handlers while it releases, so each has
    /// a word: handlers first.
    taken: [AtomicUsize; 2],
    start: AtomicUsize,
    end: AtomicUsize,
}

/// All zeros at first, so that seats nobody used take no memory.
#[cfg_attr(loom, derive(Default))]
pub struct Seats {
    /// No seat from here on was ever taken.
    reach: AtomicUsize,
    /// Threads that found no seat, by activity.
    standing: [AtomicUsize; HANDLERS + 1],
    seats: [Seat; SEATS],
}

/// Where a thread sits or stands. It must go back to [`Seats::leave`].
#[derive(Clone, Copy)]
#[must_use]
#[repr(C)]
pub struct Ticket {
    /// The seat to try first next time. Past the last one for a thread that stands.
    pub seat: u16,
    activity: u16,
}

impl Ticket {
    /// One that stands for nothing.
    #[cfg(not(loom))]
    pub const NONE: Self = Self {
        seat: u16::MAX,
        activity: u16::MAX,
    };
}

impl Seats {
    #[cfg(not(loom))]
    pub const fn new() -> Self {
        Self {
            reach: AtomicUsize::new(0),
            standing: [const { AtomicUsize::new(0) }; HANDLERS + 1],
            seats: [const {
                Seat {
                    taken: [const { AtomicUsize::new(0) }; 2],
                    start: AtomicUsize::new(0),
                    end: AtomicUsize::new(0),
                }
            }; SEATS],
        }
    }

    /// Announces a call to `handler`, trying the seat `hint` first.
    #[inline]
    pub fn enter_call(&self, hint: u16, handler: usize) -> Ticket {
        self.enter(hint, handler % HANDLERS)
    }

    /// Announces a release. Its event, which follows, is what orders this before a reader's look.
    #[inline]
    pub fn enter_release(&self, hint: u16, range: Range<usize>) -> Ticket {
        let ticket = self.enter(hint, RELEASING);
        if let Some(seat) = self.seats.get(usize::from(ticket.seat)) {
            // Releasing, since a reader may take these for the end of the seat's last release.
            seat.start.store(range.start, Release);
            seat.end.store(range.end, Release);
        }
        ticket
    }

    #[inline]
    fn enter(&self, hint: u16, activity: usize) -> Ticket {
        let first = usize::from(hint) % SEATS;
        let seat = match self.try_seat(first, activity) {
            true => first,
            false => self.sit_elsewhere(first, activity),
        };
        order_sequentially();
        Ticket {
            seat: seat as u16,
            activity: activity as u16,
        }
    }

    #[inline]
    fn try_seat(&self, index: usize, activity: usize) -> bool {
        if index >= self.reach.load(SeqCst) {
            self.reach.fetch_max(index + 1, SeqCst);
        }
        let word = self.seats[index].word(activity);
        let claim = word.compare_exchange(0, activity + 1, SeqCst, Relaxed);
        claim.is_ok()
    }

    #[cold]
    fn sit_elsewhere(&self, first: usize, activity: usize) -> usize {
        let mut others = (1..SEATS).map(|step| (first + step) % SEATS);
        let found = others.find(|&index| self.try_seat(index, activity));
        found.unwrap_or_else(|| {
            self.standing[activity].fetch_add(1, SeqCst);
            SEATS
        })
    }

    /// Ends what `ticket` announced.
    #[inline]
    pub fn leave(&self, ticket: Ticket) {
        let activity = usize::from(ticket.activity);
        if let Some(seat) = self.seats.get(usize::from(ticket.seat)) {
            seat.word(activity).store(0, Release);
        } else if let Some(standing) = self.standing.get(activity) {
            // The count is zero already if the thread forked while it stood.
            let _ = standing.fetch_update(Release, Relaxed, |count| count.checked_sub(1));
        }
    }

    /// Whether a thread is in `handler`, or about to find that it may not enter.
    pub fn is_calling(&self, handler: usize) -> bool {
        self.any(handler % HANDLERS, |_| true)
    }

    /// Whether a release that may touch `range` is under way.
    pub fn is_releasing(&self, range: Range<usize>) -> bool {
        self.any(RELEASING, |seat| {
            seat.start.load(Acquire) < range.end && range.start < seat.end.load(Acquire)
        })
    }

    fn any(&self, activity: usize, counts: impl Fn(&Seat) -> bool) -> bool {
        order_sequentially();
        let mut used = self.seats.iter().take(self.reach.load(SeqCst));
        used.any(|seat| seat.word(activity).load(SeqCst) == activity + 1 && counts(seat))
            || self.standing[activity].load(SeqCst) != 0
    }

    /// Forgets everyone, in the child of a fork, where they no longer exist.
    #[cfg(not(loom))]
    pub fn clear(&self) {
        let used = self.seats.iter().take(self.reach.load(Relaxed));
        for word in used.flat_map(|seat| &seat.taken).chain(&self.standing) {
            // Reading first spares the child a copy of the page.
            if word.load(Relaxed) != 0 {
                word.store(0, Relaxed);
            }
        }
    }
}

impl Seat {
    #[inline]
    fn word(&self, activity: usize) -> &AtomicUsize {
        &self.taken[usize::from(activity == RELEASING)]
    }
}

/// Loom takes `SeqCst` accesses for acquire and release, and keeps their total order for fences only.
#[inline]
fn order_sequentially() {
    #[cfg(loom)]
    loom::sync::atomic::fence(SeqCst);
}
