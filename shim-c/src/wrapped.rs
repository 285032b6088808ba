//! How `new` allocates in a program that wraps `malloc` and came without a C++ library.
//!
//! Nothing here asks the loader, so `new` never waits for a `dlopen` under way.

use core::ffi::c_void;
use core::sync::atomic::{AtomicBool, AtomicPtr, Ordering::Relaxed};
use core::{mem, ptr};

use tapmalloc::internal::c_heap;

static IS_ROUTED: AtomicBool = AtomicBool::new(false);

/// Found at load where it is needed, since every process would pay for the loader to bind it.
static ALIGNED_ALLOC: AtomicPtr<()> = AtomicPtr::new(ptr::null_mut());

/// # Safety
/// `function` is the process's `aligned_alloc`, and stays loaded.
pub(crate) unsafe fn set_aligned_alloc(function: *const ()) {
    ALIGNED_ALLOC.store(function.cast_mut(), Relaxed);
}

pub(crate) fn note_routed() {
    IS_ROUTED.store(true, Relaxed);
}

/// Whether the base forms of `new` and `delete` have been redirected to go through the wrapper.
pub(crate) fn is_routed() -> bool {
    IS_ROUTED.load(Relaxed)
}

/// A block from the process's `malloc`, or null. For the forms without an alignment, `align` is 1.
#[inline(never)]
pub(crate) fn allocate(align: usize, size: usize) -> *mut c_void {
    type AlignedAlloc = extern "C" fn(usize, usize) -> *mut c_void;
    if align == 1 {
        return c_heap::allocate(size.max(1));
    }
    // SAFETY: it is null or the process's `aligned_alloc`, which has that type.
    let function: Option<AlignedAlloc> = unsafe { mem::transmute(ALIGNED_ALLOC.load(Relaxed)) };
    match (function, size.max(1).checked_next_multiple_of(align)) {
        (Some(aligned_alloc), Some(whole)) => aligned_alloc(align, whole),
        _ => ptr::null_mut(),
    }
}
