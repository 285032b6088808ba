//! Keeps the child of a `fork` from waiting for deliveries on threads that it does not have.
//!
//! No lock is held across the fork, so none can meet another library's in the wrong order.

use core::sync::atomic::{AtomicBool, Ordering::Relaxed};

use super::REGISTRY;
use super::thread::current;
use crate::os::schedule;

/// Starts listening for forks, the first time. This may call `malloc`.
pub(super) fn watch() {
    static WATCHING: AtomicBool = AtomicBool::new(false);
    if !WATCHING.swap(true, Relaxed) {
        schedule::at_fork(prepare, parent, child);
    }
}

/// Does the child's work now if it is due: another library's fork handler may run before ours.
pub(super) fn settle() {
    let forking = current::with(|thread| thread.forking.get());
    if forking != 0 && forking != schedule::process_id() {
        child();
    }
}

extern "C" fn prepare() {
    current::with(|thread| thread.forking.set(schedule::process_id()));
}

extern "C" fn parent() {
    current::with(|thread| thread.forking.set(0));
}

extern "C" fn child() {
    if current::with(|thread| thread.forking.replace(0)) != 0 {
        REGISTRY.seats.clear();
    }
}
