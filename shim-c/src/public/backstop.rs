//! Hearing from the kernel of releases that no hook can see.

use core::ffi::{c_int, c_void};

use tapmalloc::backstop::{self, Error};

/// Has the kernel report each release in the mappings that hold this range, however it is made.
/// The first call starts a thread, so it must not come from a handler.
///
/// Returns 0; `-ENOTSUP` if the kernel refuses `userfaultfd`; `-EBUSY` if another one watches the
/// pages; `-EAGAIN` if the thread did not start; or the kernel's reason for refusing these pages,
/// which is `-EINVAL` for those that are unmapped or of a kind that it cannot watch.
#[unsafe(no_mangle)]
pub extern "C" fn tapmalloc_backstop_watch(address: *const c_void, size: usize) -> c_int {
    match backstop::watch(address, size) {
        Ok(()) => 0,
        Err(Error::Busy) => -libc::EBUSY,
        Err(Error::NoThread(_)) => -libc::EAGAIN,
        Err(Error::Unwatchable(errno)) => -errno,
        Err(_) => -libc::ENOTSUP,
    }
}

/// Sends a `VM_UNMAPPED` with `TAPMALLOC_FLAG_LATE` for each release of watched pages that began
/// before this call and has not been sent. Call it before each look-up, holding no lock that a
/// handler takes.
#[unsafe(no_mangle)]
pub extern "C" fn tapmalloc_backstop_barrier() {
    backstop::barrier();
}
