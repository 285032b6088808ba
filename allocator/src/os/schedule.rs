//! Waiting for another thread without a wake-up, and hearing of forks.

use core::ptr;

use super::{bypass, errno};

/// Lets other threads run: at first by yielding, then by sleeping, which also lets in a thread of
/// lower real-time priority. `round` counts the calls of one wait.
pub(crate) fn pause(round: &mut u32) {
    const YIELDS: u32 = 16;
    let nap = libc::timespec {
        tv_sec: 0,
        tv_nsec: 50_000,
    };
    *round = round.saturating_add(1);
    // SAFETY: `nap` is readable. The sleep goes round libc's, which is a cancellation point.
    errno::preserve(|| unsafe {
        match *round <= YIELDS {
            true => libc::sched_yield().into(),
            false => libc::syscall(libc::SYS_nanosleep, &raw const nap, ptr::null::<u8>()),
        }
    });
}

/// The id of this process, never 0.
pub(crate) fn process_id() -> u32 {
    // SAFETY: the call touches no memory. Before 2.25 glibc's own remembers the id, and so gives the
    // parent's in the child of a raw `fork`.
    unsafe { bypass::system_call(libc::SYS_getpid, []) as u32 }
}

/// The kernel's id of the calling thread.
pub(crate) fn thread_id() -> u32 {
    // SAFETY: the call touches no memory.
    unsafe { bypass::system_call(libc::SYS_gettid, []) as u32 }
}

/// Has `fork` call `prepare` before it, and `parent` or `child` after. This may call `malloc`.
pub(crate) fn at_fork(prepare: extern "C" fn(), parent: extern "C" fn(), child: extern "C" fn()) {
    // SAFETY: libc forgets the handlers if their object is unloaded.
    errno::preserve(|| unsafe { libc::pthread_atfork(Some(prepare), Some(parent), Some(child)) });
}
