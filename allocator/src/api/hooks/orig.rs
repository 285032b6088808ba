//! libc's calls, without events. Other hookers in the process still see them.
//!
//! These are for a handler that takes a call's place, and for memory that nobody can have pinned.
//! Each has the arguments, result, `errno` and safety rules of its namesake.

#![allow(unsafe_code, clippy::missing_safety_doc)]

use core::ffi::{c_int, c_void};

use crate::event::Kind;
use crate::hub::quietly;

/// `mmap`, without events.
pub unsafe fn mmap(
    address: *mut c_void,
    size: usize,
    protection: c_int,
    flags: c_int,
    descriptor: c_int,
    offset: i64,
) -> *mut c_void {
    // SAFETY: the caller keeps libc's rules.
    let call = || unsafe { libc::mmap(address, size, protection, flags, descriptor, offset) };
    quietly(Kind::MMAP, address.addr(), size, call)
}

/// `munmap`, without events.
pub unsafe fn munmap(address: *mut c_void, size: usize) -> c_int {
    // SAFETY: the caller keeps libc's rules.
    let call = || unsafe { libc::munmap(address, size) };
    quietly(Kind::MUNMAP, address.addr(), size, call)
}

/// `mremap`, without events. `new_address` is null unless the flags ask for one.
pub unsafe fn mremap(
    address: *mut c_void,
    size: usize,
    new_size: usize,
    flags: c_int,
    new_address: *mut c_void,
) -> *mut c_void {
    // SAFETY: the caller keeps libc's rules.
    let call = || unsafe { libc::mremap(address, size, new_size, flags, new_address) };
    quietly(Kind::MREMAP, address.addr(), size, call)
}

/// `madvise`, without events.
pub unsafe fn madvise(address: *mut c_void, size: usize, advice: c_int) -> c_int {
    // SAFETY: the caller keeps libc's rules.
    let call = || unsafe { libc::madvise(address, size, advice) };
    quietly(Kind::MADVISE, address.addr(), size, call)
}

/// `shmat`, without events.
pub unsafe fn shmat(segment: c_int, address: *const c_void, flags: c_int) -> *mut c_void {
    // SAFETY: the caller keeps libc's rules.
    let call = || unsafe { libc::shmat(segment, address, flags) };
    quietly(Kind::SHMAT, address.addr(), 0, call)
}

/// `shmdt`, without events.
pub unsafe fn shmdt(address: *const c_void) -> c_int {
    // SAFETY: the caller keeps libc's rules.
    let call = || unsafe { libc::shmdt(address) };
    quietly(Kind::SHMDT, address.addr(), 0, call)
}

/// `brk`, without events.
pub unsafe fn brk(address: *mut c_void) -> c_int {
    // SAFETY: the caller keeps libc's rules.
    let call = || unsafe { libc::brk(address) };
    quietly(Kind::BRK, address.addr(), 0, call)
}

/// `sbrk`, without events.
pub unsafe fn sbrk(increment: isize) -> *mut c_void {
    // SAFETY: the caller keeps libc's rules.
    let call = || unsafe { libc::sbrk(increment) };
    quietly(Kind::SBRK, 0, 0, call)
}
