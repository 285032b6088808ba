//! The calling thread's `errno`.

use core::ffi::c_int;

/// Reads `errno`.
#[inline]
pub(crate) fn get() -> c_int {
    // SAFETY: libc returns the address of this thread's `errno`, valid while the thread lives.
    unsafe { *libc::__errno_location() }
}

/// Writes `errno`.
#[inline]
pub(crate) fn set(value: c_int) {
    // SAFETY: as in `get`.
    unsafe { *libc::__errno_location() = value }
}

/// Runs `work`, then puts back the `errno` from before it.
#[inline]
pub(crate) fn preserve<T>(work: impl FnOnce() -> T) -> T {
    let saved = get();
    let result = work();
    set(saved);
    result
}

/// The address of this thread's `errno`.
#[cold]
pub(crate) fn location() -> *mut c_int {
    // SAFETY: `__errno_location` has no preconditions.
    unsafe { libc::__errno_location() }
}
