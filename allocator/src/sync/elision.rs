//! When a lock need not be taken.
//!
//! A process with one thread takes no locks, which is faster and lets a signal handler `fork`.
//! And the thread that holds every lock across a `fork` may pass through them, because other
//! libraries' fork handlers allocate.

use core::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use crate::os::process;
pub(crate) use crate::os::process::is_single_threaded;

/// The thread that holds every lock, or 0. Only that thread can find itself here, and it wrote
/// the value, so no ordering is needed.
static HOLDER_OF_ALL: AtomicUsize = AtomicUsize::new(0);

/// True if the calling thread holds every lock for a `fork`.
pub(crate) fn holds_all_locks() -> bool {
    HOLDER_OF_ALL.load(Relaxed) == process::thread_identity()
}

/// Says whether the calling thread holds every lock.
///
/// # Safety
/// While this is set, the thread holds each [`Lock`](super::Lock) that it will ask for, through
/// `hold`, and has no guard of any.
pub(crate) unsafe fn set_holds_all_locks(holds: bool) {
    let holder = if holds { process::thread_identity() } else { 0 };
    HOLDER_OF_ALL.store(holder, Relaxed);
}
