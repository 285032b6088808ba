//! The process's `malloc` family, whoever provides it.
//!
//! The binary that this crate is part of may define these names without being in charge. The
//! compiler takes it that a name has one definition, and may inline ours in one call while the loader
//! binds the next to glibc's. So each call here goes through an address that only the loader knows,
//! which is read at the time of the call: a subscription may have put a wrapper there.

use core::ffi::{c_int, c_void};
use core::{mem, ptr};

use tapmalloc_reloc::find_object;

use super::errno;

/// Calls one of libc's functions in a way that the compiler cannot see through.
macro_rules! as_bound {
    (@type_of $argument:expr) => { _ };
    ($function:ident($($argument:expr),*)) => {{
        let function: unsafe extern "C" fn($(as_bound!(@type_of $argument)),*) -> _ = libc::$function;
        errno::preserve(|| ptr::read_volatile(&function)($($argument),*))
    }};
}

/// Returns null if there is no memory.
#[inline(never)]
pub fn allocate(size: usize) -> *mut c_void {
    // SAFETY: `malloc` has no preconditions.
    unsafe { as_bound!(malloc(size)) }
}

#[inline(never)]
pub(crate) fn allocate_zeroed(size: usize) -> *mut c_void {
    // SAFETY: `calloc` has no preconditions.
    unsafe { as_bound!(calloc(1, size)) }
}

#[inline(never)]
pub(crate) fn allocate_aligned(alignment: usize, size: usize) -> *mut c_void {
    let (mut block, alignment) = (ptr::null_mut(), alignment.max(size_of::<usize>()));
    // SAFETY: `block` is writable, and stays null on failure.
    unsafe { as_bound!(posix_memalign(&raw mut block, alignment, size)) };
    block
}

/// # Safety
/// `block` is null or came from this module, and this is its last use.
#[inline(never)]
pub unsafe extern "C" fn free(block: *mut c_void) {
    // SAFETY: the caller gives the block up.
    unsafe { as_bound!(free(block)) }
}

#[inline(never)]
pub(crate) fn trim() {
    type Trim = extern "C" fn(usize) -> c_int;
    // Looked up, since not every libc has it.
    if let Some(trim) = find_object(|object| object.function(c"malloc_trim")) {
        // SAFETY: that is the function's type.
        errno::preserve(|| unsafe { mem::transmute::<*const (), Trim>(trim) }(0));
    }
}
