//! glibc, from 2.17 on.

use core::ffi::CStr;
use core::sync::atomic::{AtomicU8, AtomicU32, Ordering::Relaxed};

/// The name of the C library, for [`Hook::defined_in`](crate::Hook::defined_in) and
/// [`Object::is_named`](crate::Object::is_named).
pub const LIBC: &CStr = c"libc.so.6";

/// Where `dlopen` and its kin may be. They moved to the first in 2.34.
pub const LOADER_LIBRARIES: &[&CStr] = &[LIBC, c"libdl.so.2"];

/// Whether the loader's list gives the program an empty path.
pub(crate) const PROGRAM_IS_UNNAMED: bool = true;

/// An address in the shared libc, where its name does not tell it.
#[inline(always)]
pub(crate) fn address_in_libc() -> Option<usize> {
    None
}

/// Runs `walk`, a call of `dl_iterate_phdr`, which takes the list lock by itself.
#[inline(always)]
pub(crate) fn with_list_lock(walk: impl FnOnce()) {
    walk();
}

/// Whether this is a version before 2.34, whose threads are in libpthread.
#[inline(always)]
pub fn has_libpthread() -> bool {
    weak!("_Fork").is_null()
}

/// True until the process first starts a thread.
#[inline(always)]
pub fn is_single_threaded() -> bool {
    let flag = weak!("__libc_single_threaded");
    // SAFETY: where it exists, from 2.32 on, the symbol is a byte.
    match unsafe { flag.cast::<AtomicU8>().as_ref() } {
        Some(flag) => flag.load(Relaxed) != 0,
        None => !has_multiple_threads(),
    }
}

/// Reads the flag that glibc itself went by before 2.32, in the calling thread's `struct pthread`.
/// `pthread_create` sets it there for both threads.
#[cold]
#[inline(always)]
fn has_multiple_threads() -> bool {
    // SAFETY: in those versions the structure starts with a header that has an `int` at this place.
    unsafe {
        #[cfg(target_arch = "x86_64")]
        let flag = crate::arch::thread_pointer() + 0x18;
        #[cfg(target_arch = "aarch64")]
        let flag = libc::pthread_self() as usize;
        (*(flag as *const AtomicU32)).load(Relaxed) != 0
    }
}
