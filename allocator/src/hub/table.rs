//! The calls that pass between two copies of the crate, in the C ABI.
//!
//! Whatever changes the meaning of an entry, or a type that crosses here, needs a new version in
//! the exported name. Copies of different versions ignore each other.

use core::sync::atomic::{AtomicBool, AtomicPtr, Ordering::Relaxed};
use core::{mem, ptr};

use super::profiler_table::Profiler;
use super::{Known, Status};
use crate::devices::{Devices, Outcome, Vendor};
use crate::event::heaps::Heap;
use crate::event::{Event, Kind, Release, Request};

/// One copy's events and hooks, as other copies see them.
#[repr(C)]
pub struct Hub {
    /// The sizes of this type and of an event. They may grow within a version, and must agree.
    pub(crate) sizes: [usize; 2],
    /// Set by the copy's constructor, and so after the loader has filled in the rest.
    pub(crate) is_loaded: AtomicBool,
    /// Set by the recorder. While blocks are reported, a heap calls it as an allocation begins.
    pub(crate) on_allocating: Callback,
    pub(crate) wanted: extern "C" fn(Kind) -> bool,
    pub(crate) send: extern "C" fn(&Event),
    pub(crate) announce: extern "C" fn(&Event) -> Release,
    pub(crate) finish: extern "C" fn(Release),
    pub(crate) in_flight: extern "C" fn(usize, usize) -> bool,
    pub(crate) in_handler: extern "C" fn() -> bool,
    /// As `in_handler`, and if so, has each heap make its deferred releases once the handler has
    /// returned.
    pub(crate) puts_off: extern "C" fn() -> bool,
    /// Returns the id, or 0 if there are too many subscribers. The caller keeps the handler
    /// callable with its argument, on any thread, until the destructor runs.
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
    /// Set by the leak check. Unless it is 0, a heap that reports blocks clears new ones up to this size,
    /// and the stack that its calls have used.
    pub(crate) largest_cleared: core::sync::atomic::AtomicUsize,
    /// Fills in the totals and returns 0, or returns the trace crate's `Obstacle`.
    pub(crate) scan_leaks: unsafe extern "C" fn(*mut super::leaks::Leaks) -> u32,
}

/// A function that may be set at any time.
#[repr(transparent)]
pub(crate) struct Callback(AtomicPtr<()>);

impl Callback {
    pub(crate) const fn none() -> Self {
        Self(AtomicPtr::new(ptr::null_mut()))
    }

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
