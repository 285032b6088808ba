//! The trace, named buffers and per-call counters.

use core::ffi::{CStr, c_char, c_int, c_void};
use core::ptr;
use core::sync::atomic::{AtomicU8, Ordering::Relaxed};

use tapmalloc::internal::Mark;
use tapmalloc::perf::{self, Figures};

/// # Safety
/// `name` is null or a C string.
unsafe fn bytes<'a>(name: *const c_char) -> &'a [u8] {
    if name.is_null() {
        b""
    } else {
        // SAFETY: a name that is not null is a C string.
        unsafe { CStr::from_ptr(name) }.to_bytes()
    }
}

/// Returns the absolute path of the file that this process records to, or null if it has no trace.
/// It differs from `TAPMALLOC_RECORD` in a child, after an `exec`, and where that file was there
/// already. Under a size limit, it is that of the piece being written. The string lasts for good.
#[unsafe(no_mangle)]
pub extern "C" fn tapmalloc_trace_path() -> *const c_char {
    tapmalloc::trace_path().map_or(ptr::null(), CStr::as_ptr)
}

/// Names `size` bytes at `address`. While the process is recorded, the trace notes which of their
/// pages each phase touches, until they are freed, resized or unmapped. Otherwise it does nothing.
/// Up to 255 bytes of `name` are copied. docs/counters.md is the manual.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tapmalloc_track_buffer(
    address: *const c_void,
    size: usize,
    name: *const c_char,
) {
    // SAFETY: the caller lends a C string.
    Mark::Track.send(address.expose_provenance(), size, unsafe { bytes(name) });
}

/// Stops tracking every buffer that starts at `address`.
#[unsafe(no_mangle)]
pub extern "C" fn tapmalloc_untrack_buffer(address: *const c_void) {
    Mark::Untrack.send(address.addr(), 0, b"");
}

/// Ends the current phase of the whole process, and begins one called `name`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tapmalloc_phase(name: *const c_char) {
    // SAFETY: the caller lends a C string.
    Mark::Phase.send(0, 0, unsafe { bytes(name) });
}

/// Returns the name of the counter that measures each call, or null if `TAPMALLOC_PERF_COUNTER`
/// asks for none. It is "time" if the one asked for is unavailable.
#[unsafe(no_mangle)]
pub extern "C" fn tapmalloc_perf_counter() -> *const c_char {
    // Each call stores the same bytes, ahead of the zeros that end them.
    static NAME: [AtomicU8; 16] = [const { AtomicU8::new(0) }; 16];
    perf::counter().map_or(ptr::null(), |name| {
        for (place, byte) in NAME.iter().zip(name.bytes()) {
            place.store(byte, Relaxed);
        }
        NAME.as_ptr().cast()
    })
}

/// Fills in `*figures` for `call`, a name from the table such as "malloc". Returns 0, `-ENOENT` if
/// no such call has been measured, `-ENOTSUP` if no counter is on, or `-EINVAL` for a null.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tapmalloc_perf_read(call: *const c_char, figures: *mut Figures) -> c_int {
    if call.is_null() || figures.is_null() {
        return -libc::EINVAL;
    }
    // SAFETY: the caller lends a C string, and `figures` for writing.
    unsafe {
        match perf::figures().find(|(name, _)| name.as_bytes() == bytes(call)) {
            Some((_, found)) => figures.write(found),
            None if perf::counter().is_some() => return -libc::ENOENT,
            None => return -libc::ENOTSUP,
        }
    }
    0
}
