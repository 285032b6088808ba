//! The thread of `TAPMALLOC_BACKGROUND`, which runs decay while the program sleeps.
//!
//! `pthread_create` takes locks that may be held around a `malloc` or a `free`, so the thread is
//! started only from a constructor and from the child's fork handler.

use core::ffi::c_void;
use core::ptr;
use core::time::Duration;

use super::start::with_cache;
use crate::config::Key;
use crate::heap::reclaim::{decay, wake};
use crate::os::process::coarse_milliseconds;
use crate::os::{c_library, futex, line, spawn, threads};

/// Starts the thread, if it is wanted.
pub(super) fn start() {
    if !Key::Background.is_on() {
        return;
    }
    if !c_library::has_started() {
        return line::report(format_args!(
            "TAPMALLOC_BACKGROUND is ignored: this glibc cannot start a thread yet; preload \
             tapmalloc, or link it before libpthread"
        ));
    }
    // Only the exit of a thread that has a cache is heard of.
    with_cache(|_| ());
    wake::note_starter();
    if let Err(error) = spawn::spawn(run, ptr::null_mut()) {
        line::report(format_args!(
            "TAPMALLOC_BACKGROUND is ignored: no thread could be started (error {error})"
        ));
    }
}

extern "C" fn run(_: *mut c_void) -> *mut c_void {
    // SAFETY: the name is a C string of under 16 bytes.
    unsafe { libc::prctl(libc::PR_SET_NAME, c"tapmalloc".as_ptr()) };
    loop {
        wake::wait(|| wake::has_starter_exited() || decay::has_work());
        // A little over a period, since the clock is coarse.
        let slept = futex::sleep(Duration::from_millis(decay::PERIOD + 10));
        // A program whose main thread calls `pthread_exit` ends with its last thread, so this one
        // must not stay. And glibc interrupts every thread at each `setuid`.
        let is_refused = slept.is_err_and(|error| error != libc::EINTR);
        if is_refused || wake::has_starter_exited() && threads::may_be_last() {
            return ptr::null_mut();
        }
        decay::run_if_due(coarse_milliseconds());
    }
}
