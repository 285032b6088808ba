//! Keeps the child of a fork from waiting for threads that it does not have.
//!
//! No lock is held across the fork, so none can meet another library's in the wrong order. The
//! child forgets what those threads were doing: in its fork handler, or if it ran none, as after
//! `_Fork` or `clone`, when that first stands in its way.

use core::sync::atomic::AtomicU32;
use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use super::registry::REGISTRY;
use super::thread::current;
use crate::os::{schedule, threads};

/// The process whose threads the registry speaks of. 0 until the fork handlers are registered.
static PROCESS: AtomicU32 = AtomicU32::new(0);

/// Starts listening for forks, the first time. This may call `malloc`.
pub(super) fn watch() {
    // Threads that race each register the handlers, which do no harm twice.
    if PROCESS.load(Acquire) == 0 {
        schedule::at_fork(prepare, parent, child);
        PROCESS.store(schedule::process_id(), Release);
    }
}

/// Does the child's work if this is a child whose fork handler has not run, and says whether it did.
///
/// Another library's fork handler may run before ours, or there may have been none. In that case
/// the child may have started threads since, whose claims look just like those of the dead.
pub(super) fn recover() -> bool {
    let process = schedule::process_id();
    let is_due = ![0, process].contains(&PROCESS.load(Relaxed))
        && (current::with(|thread| thread.is_forking.replace(false)) || threads::is_alone());
    if is_due {
        forget_other_threads();
    }
    is_due
}

extern "C" fn prepare() {
    current::with(|thread| thread.is_forking.set(true));
}

extern "C" fn parent() {
    current::with(|thread| thread.is_forking.set(false));
}

extern "C" fn child() {
    if current::with(|thread| thread.is_forking.replace(false)) {
        forget_other_threads();
    }
}

fn forget_other_threads() {
    REGISTRY.readers.clear();
    if !current::with(|thread| thread.is_changing_registry.get()) {
        REGISTRY.free_held_slots();
    }
    PROCESS.store(schedule::process_id(), Relaxed);
}
