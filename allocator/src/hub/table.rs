//! The calls that pass between two copies of the crate, in the C ABI.
//!
//! Whatever changes the meaning of an entry, or a type that crosses here, needs a new version in
//! the exported name. Copies of different versions ignore each other.

use core::sync::atomic::{AtomicBool, AtomicPtr, Ordering::Relaxed};
use core::{mem, ptr};

use super::profiler::Profiler;
use crate::devices::vendor::{self, Outcome, Vendor};
use crate::devices::{self, Devices};
use crate::event::heaps::{self, Heap};
use crate::event::{self, Event, Kind, Release, Request, put_off};
use crate::hook::{self, Known, Status};

/// One copy's events and hooks, as other copies see them.
#[repr(C)]
pub struct Hub {
    /// The sizes of this type and of an event. They may grow within a version, and must agree.
    pub(super) sizes: [usize; 2],
    /// Set by the copy's constructor, and so after the loader has filled in the rest.
    pub(super) is_loaded: AtomicBool,
    /// Set by the recorder. While blocks are reported, a heap calls it as an allocation begins.
    pub(crate) on_allocating: Callback,
    pub(crate) wanted: extern "C" fn(Kind) -> bool,
    pub(crate) send: extern "C" fn(&Event),
    pub(crate) announce: extern "C" fn(&Event) -> Release,
    pub(crate) finish: extern "C" fn(Release),
    pub(crate) in_flight: extern "C" fn(usize, usize) -> bool,
    pub(crate) in_handler: extern "C" fn() -> bool,
    /// As `in_handler`, and if so, has each heap catch up once the handler has returned.
    pub(crate) puts_off: extern "C" fn() -> bool,
    /// Returns the id, or 0 if there are too many subscribers.
    pub(crate) subscribe: unsafe extern "C" fn(&Request) -> u32,
    pub(crate) unsubscribe: extern "C" fn(u32) -> bool,
    pub(crate) attach: extern "C" fn(&'static Heap),
    pub(crate) swap_known: extern "C" fn(Known) -> Known,
    pub(crate) install: extern "C" fn(),
    pub(crate) status: extern "C" fn() -> Status,
    pub(crate) set_external: extern "C" fn(Kind),
    pub(crate) devices: &'static Devices,
    /// The second argument says whether to load the vendor's driver.
    pub(crate) hook_vendor: extern "C" fn(Vendor, bool) -> Outcome,
    pub(crate) profiler: Profiler,
}

/// A function that may be set at any time.
#[repr(transparent)]
pub(crate) struct Callback(AtomicPtr<()>);

impl Callback {
    #[cfg(feature = "record")]
    pub(crate) fn set(&self, function: extern "C" fn()) {
        self.0.store(function as *mut (), Relaxed);
    }

    #[inline]
    pub(crate) fn call(&self) {
        // SAFETY: it is null, or what `set` stored.
        let function: Option<extern "C" fn()> = unsafe { mem::transmute(self.0.load(Relaxed)) };
        function.inspect(|function| function());
    }
}

/// This copy's hub.
pub static OWN: Hub = Hub {
    sizes: [size_of::<Hub>(), size_of::<Event>()],
    is_loaded: AtomicBool::new(false),
    on_allocating: Callback(AtomicPtr::new(ptr::null_mut())),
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
    profiler: Profiler::OWN,
};

extern "C" fn wanted(kinds: Kind) -> bool {
    event::wanted(kinds)
}

extern "C" fn send(event: &Event) {
    event::send(event.kind, || *event);
    // The other kinds may come from inside `malloc`.
    if (Kind::FREE | Kind::REALLOC).contains(event.kind) || !event::wanted(Kind::VM_UNMAPPED) {
        put_off::catch_up();
    }
}

extern "C" fn announce(event: &Event) -> Release {
    let start = event.address.addr();
    Release::announce(event.kind, start..start.saturating_add(event.size), || {
        *event
    })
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
    put_off::puts_off()
}

unsafe extern "C" fn subscribe(request: &Request) -> u32 {
    // Hooks go in first, so that no mapping falls between the existing ones and the live ones.
    hook::install_for(request.kinds);
    if request
        .kinds
        .intersects(Kind::MEM_TYPE_ALLOC | Kind::MEM_TYPE_FREE)
    {
        vendor::install(Vendor::Cuda, false);
        vendor::install(Vendor::Hip, false);
    }
    // SAFETY: the caller makes the same promise.
    unsafe { event::subscribe(request) }.unwrap_or(0)
}

extern "C" fn unsubscribe(id: u32) -> bool {
    event::unsubscribe(id)
}

extern "C" fn attach(heap: &'static Heap) {
    heaps::attach(heap);
}

extern "C" fn swap_known(known: Known) -> Known {
    hook::swap_known(known)
}

extern "C" fn install() {
    hook::install();
}

extern "C" fn status() -> Status {
    hook::status()
}

extern "C" fn set_external(kinds: Kind) {
    hook::set_external(kinds);
}
