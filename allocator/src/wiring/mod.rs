//! Fills in this copy's [`Hub`], and starts what the environment asks for at load.
//!
//! It is the top layer, and may call every other. They come back to it only through the hub.

#![allow(unsafe_code)]

mod profiler;
mod start;

use core::sync::atomic::AtomicBool;

use crate::devices;
use crate::event::heaps::{self, Heap};
use crate::event::{self, Event, Flags, Kind, Release, Request, deferred};
use crate::hook;
use crate::hub::{Callback, Hub, Known, Status};
use crate::interpose::guest;
use crate::provider::{late_loads, vendor};

/// This copy's hub.
pub static OWN: Hub = Hub {
    sizes: [size_of::<Hub>(), size_of::<Event>()],
    is_loaded: AtomicBool::new(false),
    on_allocating: Callback::none(),
    wanted,
    send,
    announce,
    finish,
    in_flight,
    in_handler,
    puts_off,
    subscribe,
    unsubscribe,
    attach,
    swap_known,
    install,
    status,
    set_external,
    devices: &devices::OWN,
    hook_vendor: vendor::install,
    profiler: profiler::OWN,
    largest_cleared: core::sync::atomic::AtomicUsize::new(0),
    scan_leaks: profiler::scan_leaks,
};

extern "C" fn wanted(kinds: Kind) -> bool {
    event::wanted(kinds)
}

extern "C" fn send(event: &Event) {
    deferred::begin_call();
    event::send(event.kind, || *event);
    // The other kinds may come from inside `malloc`, which must release nothing that is heard.
    if (Kind::FREE | Kind::REALLOC).contains(event.kind) || !event::wanted(Kind::VM_UNMAPPED) {
        catch_up_after(event);
    }
}

extern "C" fn announce(event: &Event) -> Release {
    let start = event.address.addr();
    let range = start..start.saturating_add(event.size);
    deferred::begin_call();
    let release = Release::announce(event.kind, range, || *event);
    if release.is_announced() {
        catch_up_after(event);
    }
    release
}

/// Whether a heap raised `event`. It does so only where it may be called again.
#[inline(always)]
fn is_from_heap(event: &Event) -> bool {
    !event.flags.contains(Flags::EXTERNAL)
        && (event.kind.intersects(Kind::BLOCKS) || event.flags.contains(Flags::HEAP))
}

#[inline(always)]
fn catch_up_after(event: &Event) {
    if deferred::is_pending() {
        event::unusual();
        match is_from_heap(event) {
            true => deferred::catch_up(),
            false => deferred::end_call(),
        }
    }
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

extern "C" fn puts_off() -> bool {
    deferred::must_defer()
}

unsafe extern "C" fn subscribe(request: &Request) -> u32 {
    // Hooks go in first, so that no mapping falls between the existing ones and the live ones.
    if hook::are_needed_for(request.kinds) {
        install();
    }
    if request
        .kinds
        .intersects(Kind::MEM_TYPE_ALLOC | Kind::MEM_TYPE_FREE)
    {
        late_loads::hook_now_and_later();
    }
    // SAFETY: whoever calls a hub's `subscribe` keeps the handler callable with its argument, on
    // any thread, until the destructor runs.
    unsafe { event::subscribe(request) }.unwrap_or(0)
}

extern "C" fn unsubscribe(id: u32) -> bool {
    event::unsubscribe(id)
}

extern "C" fn attach(heap: &'static Heap) {
    heaps::attach(heap);
    #[cfg(feature = "record")]
    if crate::record::leaks::may_be_wanted() {
        crate::record::leaks::track();
    }
}

extern "C" fn swap_known(known: Known) -> Known {
    hook::swap_known(known)
}

extern "C" fn install() {
    hook::install(guest::wrap);
}

extern "C" fn status() -> Status {
    hook::status()
}

extern "C" fn set_external(kinds: Kind) {
    hook::set_external(kinds);
}
