//! Statistics and the heap profile of the running process.

use core::ffi::{c_int, c_void};
use core::ptr;

use tapmalloc::profile::{self, Error};
use tapmalloc::{ClassStats, Stats};

/// Copies as much of `value` as `size` bytes at `to` hold, and zeroes the rest of them.
///
/// # Safety
/// Those bytes are writable.
unsafe fn copy_out<T>(value: &T, to: *mut u8, size: usize) {
    let known = size.min(size_of::<T>());
    // SAFETY: both writes lie within the `size` bytes, and the read within `value`.
    unsafe {
        to.copy_from_nonoverlapping(ptr::from_ref(value).cast(), known);
        to.add(known).write_bytes(0, size - known);
    }
}

/// Fills in `*stats`. Pass `sizeof *stats` as `size`, since later releases may add fields at the end.
/// Returns 0, or `-EINVAL` for a null. docs/services.md is the manual.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tapmalloc_read_stats(stats: *mut Stats, size: usize) -> c_int {
    if stats.is_null() {
        return -libc::EINVAL;
    }
    // SAFETY: the caller lends `size` bytes at `stats`.
    unsafe { copy_out(&tapmalloc::stats(), stats.cast(), size) };
    0
}

/// Fills in up to `count` of `classes`, one for each size class. Pass `sizeof *classes` as `size`.
/// Returns how many classes there are, so a null array tells how long one has to be.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tapmalloc_read_class_stats(
    classes: *mut ClassStats,
    count: usize,
    size: usize,
) -> usize {
    let copy = |(index, class): &(usize, ClassStats)| {
        if *index < count && !classes.is_null() {
            // SAFETY: the caller lends `count` elements of `size` bytes.
            unsafe { copy_out(class, classes.cast::<u8>().add(index * size), size) };
        }
    };
    tapmalloc::class_stats().enumerate().inspect(copy).count()
}

fn code(result: Result<(), Error>) -> c_int {
    match result {
        Ok(()) => 0,
        Err(Error::NotRunning) => -libc::ENOENT,
        Err(Error::OutOfMemory) => -libc::ENOMEM,
        Err(_) => -libc::EINVAL,
    }
}

/// Starts a heap profile that samples one block for each `interval` bytes allocated, or changes the
/// interval of the one that is running. Returns 0, `-EINVAL` for an interval of 0, or `-ENOMEM`.
#[unsafe(no_mangle)]
pub extern "C" fn tapmalloc_profile_start(interval: usize) -> c_int {
    code(profile::start(interval))
}

/// Ends the heap profile, if there is one, and gives its memory back.
#[unsafe(no_mangle)]
pub extern "C" fn tapmalloc_profile_stop() {
    profile::stop();
}

/// Returns the heap profile's interval, or 0 if none is running.
#[unsafe(no_mangle)]
pub extern "C" fn tapmalloc_profile_interval() -> usize {
    profile::interval().unwrap_or(0)
}

/// Passes the heap profile to `output` in pprof's format, piece by piece and not compressed. `output`
/// may allocate. Once it returns anything but 0 it is not called again, and this returns the same.
/// Otherwise this returns 0, `-ENOENT` if no profile is running, `-ENOMEM`, or `-EINVAL` for a null.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tapmalloc_profile_write(
    output: Option<
        unsafe extern "C" fn(bytes: *const c_void, size: usize, argument: *mut c_void) -> c_int,
    >,
    argument: *mut c_void,
) -> c_int {
    let Some(output) = output else {
        return -libc::EINVAL;
    };
    let mut status = 0;
    let written = profile::write(|bytes| {
        if status == 0 {
            // SAFETY: the caller's function takes bytes and its own argument.
            status = unsafe { output(bytes.as_ptr().cast(), bytes.len(), argument) };
        }
    });
    if status == 0 { code(written) } else { status }
}
