//! Threads of our own.

use core::ffi::{c_int, c_void};
use core::{mem, ptr};

use super::{c_library, errno, signals};

/// Starts a thread that takes none of the program's signals. This calls `malloc`.
pub(crate) fn spawn(
    run: extern "C" fn(*mut c_void) -> *mut c_void,
    argument: *mut c_void,
) -> Result<(), c_int> {
    if !c_library::has_started() {
        return Err(libc::EAGAIN);
    }
    let before = signals::change_mask(libc::SIG_SETMASK, !c_library::RESERVED_SIGNALS);
    // SAFETY: the thread's id is written to a local, and `run` takes any argument.
    let error = errno::preserve(|| unsafe {
        libc::pthread_create(&mut mem::zeroed(), ptr::null(), run, argument)
    });
    signals::change_mask(libc::SIG_SETMASK, before);
    if error == 0 { Ok(()) } else { Err(error) }
}
