//! Where the process is recorded. It never is on this target.

use core::ffi::CStr;

/// The path of the file that this process records to: none.
pub fn trace_path() -> Option<&'static CStr> {
    None
}
