//! The calls that pass between two copies of the crate, in the C ABI.
//!
//! Whatever changes the meaning of an entry, or a type that crosses here, needs a new version in
//! the exported name. Copies of different versions ignore each other.

use crate::event::heaps::{self, Heap};
use crate::event::{self, Event, Kind, Release, Request};

/// One copy's events and hooks, as other copies see them.
#[repr(C)]
pub struct Hub {
    pub(crate) wanted: extern "C" fn(Kind) -> bool,
    pub(crate) send: extern "C" fn(&Event),
    pub(crate) announce: extern "C" fn(&Event) -> Release,
    pub(crate) finish: extern "C" fn(Release),
    pub(crate) in_flight: extern "C" fn(usize, usize) -> bool,
    pub(crate) in_handler: extern "C" fn() -> bool,
    /// Returns the id, or 0 if there are too many subscribers.
    pub(crate) subscribe: unsafe extern "C" fn(&Request) -> u32,
    pub(crate) unsubscribe: extern "C" fn(u32) -> bool,
    pub(crate) attach: extern "C" fn(&'static Heap),
}

/// This copy's hub.
pub const OWN: Hub = Hub {
    wanted,
    send,
    announce,
    finish,
    in_flight,
    in_handler,
    subscribe,
    unsubscribe,
    attach,
};

extern "C" fn wanted(kinds: Kind) -> bool {
    event::wanted(kinds)
}

extern "C" fn send(event: &Event) {
    event::send(event);
}

extern "C" fn announce(event: &Event) -> Release {
    if !event::wanted(event.kind) {
        return Release::NONE;
    }
    let start = event.address.addr();
    let release = Release::begin(start..start.saturating_add(event.size));
    event::send(event);
    release
}

extern "C" fn finish(release: Release) {
    release.end();
}

extern "C" fn in_flight(start: usize, end: usize) -> bool {
    event::in_flight(start..end)
}

extern "C" fn in_handler() -> bool {
    event::in_handler()
}

unsafe extern "C" fn subscribe(request: &Request) -> u32 {
    // SAFETY: the caller makes the same promise.
    unsafe { event::subscribe(request) }.unwrap_or(0)
}

extern "C" fn unsubscribe(id: u32) -> bool {
    event::unsubscribe(id)
}

extern "C" fn attach(heap: &'static Heap) {
    heaps::attach(heap);
}
