//! Calling the handlers of one event, and marking a release as in flight.

use core::ffi::c_void;
use core::mem;
use core::ops::Range;
use core::sync::atomic::{Ordering::SeqCst, compiler_fence};

use super::registry::Subscriber;
use super::seats::Ticket;
use super::thread::{Thread, current};
use super::{Event, Handler, Kind, REGISTRY, fork};
use crate::os::errno;

/// A handler that is on the stack already is not called from this many deliveries deep. The
/// others still are, so one runaway handler does not cost them their events.
const SELF_DEPTH: u8 = 4;
/// Nobody is called from this many deliveries deep.
const MAX_DEPTH: u8 = 8;

/// Which handlers an event goes to.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Phase {
    /// Those with a priority below 0, which may change the event.
    BeforeCall,
    /// The rest.
    AfterCall,
    Both,
}

/// Whether any of `kinds` has a subscriber.
#[inline]
pub(crate) fn wanted(kinds: Kind) -> bool {
    REGISTRY.listeners(kinds.bits()) != 0
}

/// Sends `event` to each of its subscribers, except a block event that a handler raised.
#[inline]
pub(crate) fn send(event: &Event) {
    send_call(&mut { *event }, Phase::Both);
}

/// Sends `event` to the subscribers of one phase.
#[inline]
pub(crate) fn send_call(event: &mut Event, phase: Phase) {
    let slots = REGISTRY.listeners_of(event.kind.bits());
    if slots != 0 {
        current::with(|thread| deliver(thread, slots, event, phase));
    }
}

/// Sends `event` to one subscriber alone.
pub(super) fn send_to(subscriber: Subscriber, event: &Event) {
    let slots = 1 << subscriber.slot;
    if REGISTRY.first(slots).map(Subscriber::id) == Some(subscriber.id()) {
        current::with(|thread| deliver(thread, slots, &mut { *event }, Phase::Both));
    }
}

fn deliver(thread: &Thread, mut slots: u64, event: &mut Event, phase: Phase) {
    let (depth, inside, kind) = (thread.depth.get(), thread.inside.get(), event.kind);
    if depth != 0 {
        if depth >= MAX_DEPTH || kind.intersects(Kind::BLOCKS) {
            return;
        }
        if depth >= SELF_DEPTH {
            slots &= !inside;
        }
    }
    thread.depth.set(depth + 1);
    // A signal handler must know that it is nested for as long as this thread has a seat.
    compiler_fence(SeqCst);
    while let Some(next) = REGISTRY.first(slots) {
        slots &= !(1 << next.slot);
        match (phase, next.is_early()) {
            (Phase::BeforeCall, false) => break,
            (Phase::AfterCall, true) => continue,
            _ => {}
        }
        thread.inside.set(inside | 1 << next.slot);
        let seat = REGISTRY.call(next, thread.seat.get(), |entry| {
            // The slot may have changed hands since `slots` was read.
            if entry.kinds & kind.bits() == 0 {
                return;
            }
            // Each gets a copy, so that what one scribbles on it cannot mislead the next.
            let mut copy = *event;
            // SAFETY: `subscribe` stored a `Handler`, and its argument lives while the call does.
            errno::preserve(|| unsafe {
                mem::transmute::<*mut c_void, Handler>(entry.handler)(&mut copy, entry.argument);
            });
            if phase == Phase::BeforeCall {
                *event = Event { kind, ..copy };
            }
        });
        thread.remember(seat, depth != 0);
    }
    compiler_fence(SeqCst);
    thread.inside.set(inside);
    thread.depth.set(depth);
}

/// Marks a release as in flight, from before its event until after its system call.
#[must_use]
#[repr(transparent)]
pub(crate) struct Release(Ticket);

impl Release {
    /// One that nobody has to hear of.
    pub(crate) const NONE: Self = Self(Ticket::NONE);

    #[inline]
    pub(crate) fn begin(range: Range<usize>) -> Self {
        current::with(|thread| {
            let ticket = REGISTRY.seats.enter_release(thread.seat.get(), range);
            thread.remember(ticket.seat, thread.depth.get() != 0);
            Self(ticket)
        })
    }

    /// Not a destructor, since only the copy of the crate that began a release may end it.
    #[inline]
    pub(crate) fn end(self) {
        REGISTRY.seats.leave(self.0);
    }
}

/// Whether a release that may touch `range` has been announced and has not finished.
pub(crate) fn in_flight(range: Range<usize>) -> bool {
    fork::settle();
    REGISTRY.seats.is_releasing(range)
}
