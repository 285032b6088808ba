//! The one way to the process's events, whichever copy of the crate owns them.
//!
//! A program may hold the crate and also have `libtapmalloc.so` preloaded. The library exports its
//! [`Hub`] under a versioned name, and a copy that finds one uses it in place of its own. So there
//! is one list of subscribers and one set of hooks, and a handler is known for one in every heap.
//!
//! It may call `event` and `hook`. The heap and the public API call it.

#![allow(unsafe_code)]

mod start;
mod table;

use core::ops::Range;

pub use self::table::{Hub, OWN};
use crate::event::{Event, Kind, Release};

/// The hub of the copy that owns the events.
#[inline]
pub(crate) fn get() -> &'static Hub {
    &OWN
}

/// Whether any of `kinds` has a subscriber.
#[inline]
pub(crate) fn wanted(kinds: Kind) -> bool {
    (get().wanted)(kinds)
}

/// Sends `event` to its subscribers.
#[inline]
pub(crate) fn send(event: &Event) {
    (get().send)(event);
}

/// A release that is in flight until this drops.
#[must_use]
pub(crate) struct InFlight(Release);

/// Marks the range of `event` as in flight, and sends the event.
pub(crate) fn announce(event: &Event) -> InFlight {
    InFlight((get().announce)(event))
}

impl Drop for InFlight {
    fn drop(&mut self) {
        (get().finish)(core::mem::replace(&mut self.0, Release::NONE));
    }
}

/// Whether a release that may touch `range` is in flight.
pub(crate) fn in_flight(range: Range<usize>) -> bool {
    (get().in_flight)(range.start, range.end)
}
