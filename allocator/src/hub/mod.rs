//! The one way to the process's events, whichever copy of the crate owns them.
//!
//! A program may hold the crate and also have `libtapmalloc.so` preloaded. The library exports its
//! [`Hub`] under a versioned name, and a copy that finds one uses it in place of its own. So there
//! is one list of subscribers and one set of hooks, and a handler is known for one in every heap.
//!
//! It stands on `config`, `event` and `devices`. The table's entries are bound late: `wiring` fills
//! in this copy's, and that table's address is all that a lower layer takes from a higher one.

#![allow(unsafe_code)]

mod hooks;
mod leaks;
mod mode;
mod owner;
pub(crate) mod profiler;
mod profiler_table;
mod table;

use core::ops::Range;

pub(crate) use self::hooks::{Known, Status};
pub use self::mode::Mode;
pub use self::owner::OWN;
pub(crate) use self::owner::{get, is_owner};
pub(crate) use self::table::Callback;
pub use self::table::Hub;
use crate::event::{Event, Kind, Release};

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

/// Runs `call`, which makes one call of `kind` through libc. Our hooks raise no event for it, and
/// other hookers see it as they would any other.
pub(crate) fn quietly<T>(kind: Kind, address: usize, size: usize, call: impl FnOnce() -> T) -> T {
    let swap = get().swap_known;
    let outer = swap(Known::new(kind, address, size));
    let result = call();
    swap(outer);
    result
}
