//! The process's `malloc` family, whoever provides it.
//!
//! The binary that this crate is part of may define these names without being in charge. The
//! compiler takes it that a name has one definition, and may inline ours in one call while the loader
//! binds the next to glibc's. So each call here goes through an address that only the loader knows,
//! which is read at the time of the call: a subscription may have put a wrapper there.

use core::ffi::c_void;
use core::ptr;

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

/// By `reallocarray`, for which libc makes a call of its own to `realloc`.
#[inline(never)]
pub(crate) fn allocate_array(count: usize, size: usize) -> *mut c_void {
    // SAFETY: there is no old block.
    unsafe { as_bound!(reallocarray(ptr::null_mut(), count, size)) }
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
    // SAFETY: `malloc_trim` has no preconditions.
    unsafe { as_bound!(malloc_trim(0)) };
}
