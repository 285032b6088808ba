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
pub(crate) mod profiler;
mod table;

use core::ffi::CStr;
use core::ops::Range;
use core::ptr;
use core::sync::atomic::AtomicPtr;
use core::sync::atomic::Ordering::{AcqRel, Acquire};

pub use self::hooks::Mode;
pub(crate) use self::hooks::{Known, Status};
pub(crate) use self::table::Callback;
pub use self::table::Hub;
use crate::event::{Event, Kind, Release};
pub use crate::wiring::OWN;

/// The name under which the C library exports the address of its hub.
const SYMBOL: &CStr = c"tapmalloc_hub_v1";

/// Null until first use, and never changed after.
static OWNER: AtomicPtr<Hub> = AtomicPtr::new(ptr::null_mut());

/// The hub of the copy that owns the events.
#[inline]
pub(crate) fn get() -> &'static Hub {
    // SAFETY: it is null, or a hub in an object that is never unloaded.
    unsafe { OWNER.load(Acquire).as_ref() }.unwrap_or_else(find_owner)
}

/// Whether this copy owns the events, and with them the hooks.
pub(crate) fn is_owner() -> bool {
    ptr::eq(get(), &OWN)
}

/// This runs inside the first `malloc`, so it cannot use `dlsym`, which allocates when it fails.
#[cold]
fn find_owner() -> &'static Hub {
    let exported = tapmalloc_reloc::find_object(|object| {
        let symbol = object.symbol(SYMBOL)?.cast::<*const Hub>();
        // SAFETY: the symbol is a pointer. An object that another thread is still loading may not
        // have it filled in; if it points into the object, it is to a hub of this version.
        let hub = unsafe {
            let hub = symbol.read_volatile();
            object.contains(hub.addr()).then(|| &*hub)?
        };
        let stays = object.is_program() || object.is_nodelete();
        (stays && hub.sizes == OWN.sizes && hub.is_loaded.load(Acquire)).then_some(hub)
    });
    let found = ptr::from_ref(exported.unwrap_or(&OWN)).cast_mut();
    let _ = OWNER.compare_exchange(ptr::null_mut(), found, AcqRel, Acquire);
    get()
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

/// Runs `call`, which makes one call of `kind` through libc. Our hooks raise no event for it, and
/// other hookers see it as they would any other.
pub(crate) fn quietly<T>(kind: Kind, address: usize, size: usize, call: impl FnOnce() -> T) -> T {
    let swap = get().swap_known;
    let outer = swap(Known::new(kind, address, size));
    let result = call();
    swap(outer);
    result
}
