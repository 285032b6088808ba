//! Finds the copy of the crate that owns the process's events.

use core::ffi::CStr;
use core::ptr;
use core::sync::atomic::AtomicPtr;
use core::sync::atomic::Ordering::{AcqRel, Acquire};

use super::table::Hub;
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
