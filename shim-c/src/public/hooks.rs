//! The hooks' state and their health check.

use core::ffi::{CStr, c_char, c_int, c_void};
use core::ptr;

use tapmalloc::events::Kind;
use tapmalloc::hooks;

use super::negative;

/// Returns the `TAPMALLOC_HOOK_MODE_` in use. This installs nothing.
#[unsafe(no_mangle)]
pub extern "C" fn tapmalloc_hook_mode() -> c_int {
    hooks::mode() as c_int
}

/// Puts the hooks in now, if they are not in yet, and returns the `TAPMALLOC_HOOK_MODE_` in use.
///
/// If they are switched off, the program is static or the system forbids them, it returns
/// `-ENOTSUP` and, unless `reason` is null, points `*reason` to a static string that says which.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tapmalloc_hook_install(reason: *mut *const c_char) -> c_int {
    match hooks::install() {
        Ok(mode) => mode as c_int,
        Err(unavailable) => {
            if !reason.is_null() {
                // SAFETY: the caller lends `reason` for writing.
                unsafe { reason.write(unavailable.c_string().as_ptr()) };
            }
            -libc::ENOTSUP
        }
    }
}

/// Declares that the program has hooks of its own for `events`, among `VM_MAPPED` and
/// `VM_UNMAPPED`, and will emit them. Subscribing to those then installs nothing. This replaces
/// the last declaration; hooks that are in stay in. Returns 0 or `-EINVAL`.
#[unsafe(no_mangle)]
pub extern "C" fn tapmalloc_set_external(events: u32) -> c_int {
    hooks::set_external(Kind::from_bits(events)).map_or_else(negative, |()| 0)
}

/// Releases a page by each route, and then calls `report` for each: `reason` is null if its event
/// came, and otherwise says why not. Both strings are static. A handler must not call this.
/// Returns 0, `-EINVAL` for a null `report`, or `-ENOSPC` if it cannot subscribe.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tapmalloc_health_check(
    report: Option<
        unsafe extern "C" fn(route: *const c_char, reason: *const c_char, arg: *mut c_void),
    >,
    arg: *mut c_void,
) -> c_int {
    let Some(report) = report else {
        return -libc::EINVAL;
    };
    hooks::check().map_or_else(negative, |health| {
        for (name, reason) in health.routes().iter().map(hooks::Route::c_strings) {
            // SAFETY: the C caller gave `report` to be called with `arg`; the strings are static.
            unsafe { report(name.as_ptr(), reason.map_or(ptr::null(), CStr::as_ptr), arg) };
        }
        0
    })
}
