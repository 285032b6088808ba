//! System calls that run no code but ours: no hook, no preloaded wrapper, no cancellation point.
//!
//! They leave `errno` alone, so a signal handler and an [isolated](super::isolated) thread may use them.

use core::ffi::{c_int, c_long};
use core::ptr::{self, NonNull};

use super::bypass;

/// The kernel returns an `errno` as a negative number down to this.
const LOWEST_ERROR: isize = -4095;

/// Returns the call's result or its `errno`. Missing arguments are 0.
///
/// # Safety
/// Each pointer among `arguments` is valid for what the call does with it, and the call takes away
/// no memory that is still used.
#[inline(always)]
pub(crate) unsafe fn call<const COUNT: usize>(
    number: c_long,
    arguments: [usize; COUNT],
) -> Result<usize, c_int> {
    let all: [usize; 6] = core::array::from_fn(|index| *arguments.get(index).unwrap_or(&0));
    // SAFETY: each pointer is valid for the call, which takes away no memory that is still used.
    let result = unsafe { bypass::system_call(number, all) };
    match result {
        LOWEST_ERROR..0 => Err(-result as c_int),
        _ => Ok(result as usize),
    }
}

/// A pointer as an argument of [`call`].
#[inline(always)]
pub(crate) fn pointer<T: ?Sized>(pointer: *const T) -> usize {
    pointer.expose_provenance()
}

/// Maps readable and writable pages wherever there is room. `descriptor` is -1 for zeros.
pub(crate) fn map(
    length: usize,
    flags: c_int,
    descriptor: c_int,
    offset: u64,
) -> Result<NonNull<u8>, c_int> {
    let protection = (libc::PROT_READ | libc::PROT_WRITE) as usize;
    let (flags, file) = ((flags & !libc::MAP_FIXED) as usize, descriptor as usize);
    let arguments = [0, length, protection, flags, file, offset as usize];
    // SAFETY: without `MAP_FIXED` the kernel replaces nothing.
    let address = unsafe { call(libc::SYS_mmap, arguments) }?;
    NonNull::new(ptr::with_exposed_provenance_mut(address)).ok_or(libc::ENOMEM)
}

/// # Safety
/// The pages came from [`map`], and are not used again.
pub(crate) unsafe fn unmap(address: usize, length: usize) {
    // SAFETY: the caller uses the pages no more.
    _ = unsafe { call(libc::SYS_munmap, [address, length]) };
}
