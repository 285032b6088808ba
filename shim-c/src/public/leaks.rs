//! The leak check on demand.

use core::ffi::c_int;

use tapmalloc::leaks::{self, Error, Leaks};

/// Stops the other threads, sorts the live blocks by what points to them, and fills in `*leaks`. It
/// works under `tapmalloc leaks` and `tapmalloc record`, and with `TAPMALLOC_LEAKS=1`.
/// Returns 0, `-ENOTSUP` in any other process, `-ENOENT` without `/proc`, `-ENOMEM`, `-EBUSY` if a
/// thread does not stop, or `-EINVAL` for a null. docs/leaks.md is the manual.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tapmalloc_scan_leaks(leaks: *mut Leaks) -> c_int {
    if leaks.is_null() {
        return -libc::EINVAL;
    }
    match leaks::scan() {
        Ok(found) => {
            // SAFETY: the caller lends `leaks` for writing.
            unsafe { leaks.write(found) };
            0
        }
        Err(Error::NoProc) => -libc::ENOENT,
        Err(Error::NoMemory) => -libc::ENOMEM,
        Err(Error::ThreadRuns) => -libc::EBUSY,
        Err(_) => -libc::ENOTSUP,
    }
}
