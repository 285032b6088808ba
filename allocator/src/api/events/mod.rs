//! Hear of every block that the heap hands out, and of every page that the process maps or gives
//! back.
//!
//! ```
//! use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
//! use tapmalloc::events::{self, Kind};
//!
//! static RELEASED: AtomicUsize = AtomicUsize::new(0);
//!
//! let subscription = events::subscribe(Kind::VM_UNMAPPED, |event| {
//!     RELEASED.fetch_add(event.size, Relaxed);
//! })?;
//! // The handler runs until the subscription drops.
//! drop(subscription);
//! # Ok::<(), events::Error>(())
//! ```
//!
//! A handler runs on the thread that raised the event, inside its call. It may allocate, free,
//! unmap, subscribe and unsubscribe. It may not call `fork`, `dlopen` or stdio, or start a thread,
//! since libc releases pages under its own locks. A panic in a handler aborts the process.
//!
//! # Signals
//!
//! If a signal handler calls `munmap` or another hooked function, the event's handlers run inside
//! it. The signal may have interrupted the allocator, so there they may do only what is
//! async-signal-safe: no allocating, freeing, locking or subscribing. Delivery itself is
//! async-signal-safe, and so is filling a [`Queue`]. A library that cannot know its program's
//! signal handlers should use a queue, or keep to atomics.

mod error;
mod queue;
mod subscriber;

use core::ffi::c_void;
use core::fmt;

pub use self::error::Error;
pub(super) use self::error::check;
pub use self::queue::Queue;
pub use self::subscriber::{Subscriber, Subscription};
use crate::event::pages;
pub use crate::event::{Event, Flags, Kind};
use crate::hub;

/// Calls `handler` for each event of `kinds`, with priority 0. [`Subscriber`] has the options.
pub fn subscribe(
    kinds: Kind,
    handler: impl Fn(&Event) + Send + Sync + 'static,
) -> Result<Subscription, Error> {
    Subscriber::new(kinds).listen(handler)
}

/// Whether a release that may touch the `size` bytes at `address` has been announced, and its
/// system call has not returned.
///
/// Pages that are pinned in that gap go stale with no further event. So a cache first enters the
/// range where its handler will find it, then asks this, then pins; and keeps the entry only if
/// the answer was no.
pub fn release_in_flight(address: *const c_void, size: usize) -> bool {
    hub::in_flight(pages::covering(address.addr(), size))
}

/// Sends subscribers an event that the program has seen by its own means. Ranges of pages are
/// rounded out, and the event gains [`Flags::EXTERNAL`].
///
/// A release counts as [in flight](release_in_flight) until the result drops, so emit it first and
/// keep the result until the pages have gone. Calls cannot be emitted.
pub fn emit(mut event: Event) -> Result<Emitted, Error> {
    check(event.kind, Kind::KNOWN.without(Kind::CALLS))?;
    if !event.kind.bits().is_power_of_two() {
        return Err(Error::UnsuitableKinds(event.kind));
    }
    if Kind::PAGES.contains(event.kind) {
        let range = pages::covering(event.address.addr(), event.size);
        if range.is_empty() {
            return Ok(Emitted { _release: None });
        }
        (event.address, event.size) = (event.address.with_addr(range.start), range.len());
    }
    let event = event.with(Flags::EXTERNAL);
    let is_release = (Kind::VM_UNMAPPED | Kind::MEM_TYPE_FREE).contains(event.kind);
    let release = is_release.then(|| hub::announce(&event));
    if !is_release {
        hub::send(&event);
    }
    Ok(Emitted { _release: release })
}

/// Keeps a release that was [emitted](emit) in flight.
pub struct Emitted {
    _release: Option<hub::InFlight>,
}

impl fmt::Debug for Emitted {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.debug_struct("Emitted").finish_non_exhaustive()
    }
}
