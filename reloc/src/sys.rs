//! System calls. They bypass libc, whose wrappers may be the very functions being hooked, and so
//! they leave `errno` alone.
#![allow(unsafe_code)]

use core::ops::Range;

use crate::{Error, arch};

pub fn page_size() -> usize {
    // SAFETY: the call reads a table that the loader filled at start.
    unsafe { libc::getauxval(libc::AT_PAGESZ) as usize }
}

/// The whole pages that hold `range`.
pub fn pages_of(range: Range<usize>) -> Range<usize> {
    let mask = page_size() - 1;
    range.start & !mask..(range.end + mask) & !mask
}

/// # Safety
/// `protection` allows every access that anyone makes to `pages` from now on.
pub unsafe fn protect(pages: &Range<usize>, protection: i32) -> Result<(), Error> {
    let arguments = [pages.start, pages.len(), protection as usize, 0, 0, 0];
    // SAFETY: the caller's promise.
    match unsafe { arch::system_call(libc::SYS_mprotect, arguments) } {
        0 => Ok(()),
        error => Err(Error::Protection {
            address: pages.start,
            errno: -error as i32,
        }),
    }
}

/// Whether `address` can be written now, or `None` if the kernel will not say.
///
/// The kernel adds zero to the word atomically, and answers `EFAULT` where a store would fault.
pub fn is_writable(address: usize) -> Option<bool> {
    let no_waiters = 0u32;
    let add_zero = libc::FUTEX_OP(libc::FUTEX_OP_ADD, 0, libc::FUTEX_OP_CMP_EQ, 0);
    let arguments = [
        &raw const no_waiters as usize,
        (libc::FUTEX_WAKE_OP | libc::FUTEX_PRIVATE_FLAG) as usize,
        0,
        0,
        address & !3,
        add_zero as usize,
    ];
    // SAFETY: no byte changes, and futex users must bear a spurious wake-up.
    match unsafe { arch::system_call(libc::SYS_futex, arguments) } {
        0.. => Some(true),
        error if error == -libc::EFAULT as isize => Some(false),
        _ => None,
    }
}

pub fn yield_now() {
    // SAFETY: the call touches no memory.
    unsafe { arch::system_call(libc::SYS_sched_yield, [0; 6]) };
}
