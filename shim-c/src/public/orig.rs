//! libc's calls, without events.

use core::ffi::{c_int, c_void};

use tapmalloc::hooks::orig;

/// `mmap`, without events.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tapmalloc_orig_mmap(
    address: *mut c_void,
    size: usize,
    protection: c_int,
    flags: c_int,
    descriptor: c_int,
    offset: i64,
) -> *mut c_void {
    // SAFETY: with `MAP_FIXED`, the C caller gives up whatever lies in the range.
    unsafe { orig::mmap(address, size, protection, flags, descriptor, offset) }
}

/// `munmap`, without events.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tapmalloc_orig_munmap(address: *mut c_void, size: usize) -> c_int {
    // SAFETY: the C caller gives the range up.
    unsafe { orig::munmap(address, size) }
}

/// `mremap`, without events. `new_address` is null unless the flags ask for one.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tapmalloc_orig_mremap(
    address: *mut c_void,
    size: usize,
    new_size: usize,
    flags: c_int,
    new_address: *mut c_void,
) -> *mut c_void {
    // SAFETY: the C caller owns the old range, and gives up any that it lands on.
    unsafe { orig::mremap(address, size, new_size, flags, new_address) }
}

/// `madvise`, without events.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tapmalloc_orig_madvise(
    address: *mut c_void,
    size: usize,
    advice: c_int,
) -> c_int {
    // SAFETY: if the advice discards pages, the C caller needs none of their contents.
    unsafe { orig::madvise(address, size, advice) }
}

/// `shmat`, without events.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tapmalloc_orig_shmat(
    segment: c_int,
    address: *const c_void,
    flags: c_int,
) -> *mut c_void {
    // SAFETY: with `SHM_REMAP`, the C caller gives up whatever lies at `address`.
    unsafe { orig::shmat(segment, address, flags) }
}

/// `shmdt`, without events.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tapmalloc_orig_shmdt(address: *const c_void) -> c_int {
    // SAFETY: the C caller gives the attachment up.
    unsafe { orig::shmdt(address) }
}

/// `brk`, without events.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tapmalloc_orig_brk(address: *mut c_void) -> c_int {
    // SAFETY: the C caller gives up what lies above the new break.
    unsafe { orig::brk(address) }
}

/// `sbrk`, without events.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tapmalloc_orig_sbrk(increment: isize) -> *mut c_void {
    // SAFETY: the C caller gives up what lies above the new break.
    unsafe { orig::sbrk(increment) }
}
