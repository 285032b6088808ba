//! Where the process is recorded.

#![allow(unsafe_code)]

use core::ffi::{CStr, c_char};
use core::{mem, ptr};

use tapmalloc_reloc::find_object;

use crate::hub;

/// The absolute path of the file that this process records to, or `None` if it has no trace.
///
/// It differs from `TAPMALLOC_RECORD` in a child, after an `exec`, and where that file was there
/// already. Under a size limit, it is that of the piece being written. It does not follow a rename.
///
/// ```
/// if let Some(path) = tapmalloc::trace_path() {
///     println!("recording to {}", path.to_string_lossy());
/// }
/// ```
pub fn trace_path() -> Option<&'static CStr> {
    #[cfg(feature = "record")]
    if hub::is_owner() {
        return crate::record::path();
    }
    // The C library's function, since a larger hub would be ignored by copies of earlier releases.
    let owner = Some(ptr::from_ref(hub::get()).addr()).filter(|_| !hub::is_owner())?;
    let function = find_object(|object| {
        (object.contains(owner)).then(|| object.function(c"tapmalloc_trace_path"))
    })??;
    // SAFETY: that is the function's type, and the owner is never unloaded. It returns null, or a C
    // string that lasts for good.
    unsafe {
        let path = mem::transmute::<*const (), extern "C" fn() -> *const c_char>(function)();
        (!path.is_null()).then(|| CStr::from_ptr(path))
    }
}
