//! The calling thread's signal mask. A set is the kernel's: one word, with signal 1 in bit 0.

use core::ffi::c_int;

use super::raw::{self, pointer};

const SET_SIZE: usize = size_of::<u64>();

/// The set of `signal` alone.
pub(crate) const fn only(signal: c_int) -> u64 {
    1 << (signal - 1)
}

/// Changes the mask as `sigprocmask` does, and returns the one from before.
pub(crate) fn change_mask(how: c_int, set: u64) -> u64 {
    let mut before = 0_u64;
    let arguments = [
        how as usize,
        pointer(&set),
        pointer(&raw mut before),
        SET_SIZE,
    ];
    // SAFETY: both sets have the size that is given.
    _ = unsafe { raw::call(libc::SYS_rt_sigprocmask, arguments) };
    before
}

/// Runs `work` with no signal handler able to interrupt it, not even one of libc's own.
pub(crate) fn all_blocked<T>(work: impl FnOnce() -> T) -> T {
    let before = change_mask(libc::SIG_BLOCK, !0);
    let result = work();
    change_mask(libc::SIG_SETMASK, before);
    result
}

/// Runs `write`, which writes to a file, and keeps from the program the signal that comes with its
/// failure: `SIGPIPE` with `EPIPE`, and `SIGXFSZ` with `EFBIG`. Either would end the program, and
/// `SIGTTOU` would stop a background job.
pub(crate) fn harmlessly<T>(write: impl FnOnce() -> Result<T, c_int>) -> Result<T, c_int> {
    const FATAL: u64 = only(libc::SIGPIPE) | only(libc::SIGXFSZ);
    let before = change_mask(libc::SIG_BLOCK, FATAL | only(libc::SIGTTOU));
    // One that the program had blocked and has yet to take is the program's.
    let mut pending = 0_u64;
    if before & FATAL != 0 {
        // SAFETY: the set has the size that is given.
        _ = unsafe {
            raw::call(
                libc::SYS_rt_sigpending,
                [pointer(&raw mut pending), SET_SIZE],
            )
        };
    }
    let result = write();
    let raised = match result {
        Err(libc::EPIPE) => only(libc::SIGPIPE),
        Err(libc::EFBIG) => only(libc::SIGXFSZ),
        _ => 0,
    } & !(pending & before);
    if raised != 0 {
        let at_once = [0_i64; 2];
        let arguments = [pointer(&raised), 0, pointer(&at_once), SET_SIZE];
        // SAFETY: the set has the size that is given, and two zero words are a `timespec`.
        _ = unsafe { raw::call(libc::SYS_rt_sigtimedwait, arguments) };
    }
    change_mask(libc::SIG_SETMASK, before);
    result
}
