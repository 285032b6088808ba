//! The thread of `TAPMALLOC_BACKGROUND`, which runs decay while the program sleeps.
//!
//! `pthread_create` takes locks that may be held around a `malloc` or a `free`, so the thread is
//! started only from a constructor, from the child's fork handler, and by a change of the setting.

use core::ffi::{c_int, c_void};
use core::ptr;
use core::sync::atomic::{AtomicBool, Ordering::SeqCst, fence};
use core::time::Duration;

use super::start::with_cache;
use crate::config::Key;
use crate::heap::reclaim::{decay, wake};
use crate::os::process::coarse_milliseconds;
use crate::os::{c_library, futex, line, spawn, threads};

/// Whether there is a thread that will look at the setting again.
static IS_RUNNING: AtomicBool = AtomicBool::new(false);

/// Starts the thread in a process that has none, if it is wanted.
pub(super) fn start() {
    // A fork has its parent's flag. Storing in any case would dirty a page in every process.
    if IS_RUNNING.load(SeqCst) {
        IS_RUNNING.store(false, SeqCst);
    }
    if !Key::Background.is_on() {
        return;
    }
    if !c_library::has_started() {
        return line::report(format_args!(
            "TAPMALLOC_BACKGROUND is ignored: this glibc cannot start a thread yet; preload \
             tapmalloc, or link it before libpthread"
        ));
    }
    if let Err(error) = follow() {
        line::report(format_args!(
            "TAPMALLOC_BACKGROUND is ignored: no thread could be started (error {error})"
        ));
    }
}

/// Starts the thread or has it end, as the setting now says. Fails with an `errno`.
pub(super) fn follow() -> Result<(), c_int> {
    // With the fence in `is_dismissed`: the thread sees the setting, or this sees that it has left.
    fence(SeqCst);
    if !Key::Background.is_on() {
        wake::now();
        return Ok(());
    }
    if IS_RUNNING.swap(true, SeqCst) {
        return Ok(());
    }
    // Only the exit of a thread that has a cache is heard of.
    with_cache(|_| ());
    wake::note_starter();
    spawn::spawn(run, ptr::null_mut()).inspect_err(|_| IS_RUNNING.store(false, SeqCst))
}

/// Whether the thread is to end because the setting is off.
fn is_dismissed() -> bool {
    if Key::Background.is_on() {
        return false;
    }
    IS_RUNNING.store(false, SeqCst);
    fence(SeqCst);
    !Key::Background.is_on() || IS_RUNNING.swap(true, SeqCst)
}

extern "C" fn run(_: *mut c_void) -> *mut c_void {
    // SAFETY: the name is a C string of under 16 bytes.
    unsafe { libc::prctl(libc::PR_SET_NAME, c"tapmalloc".as_ptr()) };
    loop {
        wake::wait(|| wake::has_starter_exited() || decay::has_work() || !Key::Background.is_on());
        if is_dismissed() {
            // SAFETY: nobody joins this thread. Its stack is freed when it ends.
            unsafe { libc::pthread_detach(libc::pthread_self()) };
            return ptr::null_mut();
        }
        // A little over a period, since the clock is coarse.
        let slept = futex::sleep(Duration::from_millis(decay::PERIOD + 10));
        // A program whose main thread calls `pthread_exit` ends with its last thread, so this one
        // must not stay. And glibc interrupts every thread at each `setuid`.
        let is_refused = slept.is_err_and(|error| error != libc::EINTR);
        if is_refused || wake::has_starter_exited() && threads::may_be_last() {
            IS_RUNNING.store(false, SeqCst);
            return ptr::null_mut();
        }
        decay::run_if_due(coarse_milliseconds());
    }
}
