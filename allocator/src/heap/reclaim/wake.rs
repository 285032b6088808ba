//! Waking the background thread, which sleeps for good while there is nothing to give back.

use core::sync::atomic::Ordering::{Relaxed, SeqCst};
use core::sync::atomic::{AtomicU32, AtomicUsize, fence};

use crate::os::futex;
use crate::os::process::thread_identity;
use crate::thread::Cache;

/// 1 while there is a background thread that waits to be woken.
static IS_WAITING: AtomicU32 = AtomicU32::new(0);
/// The thread that started the background thread, until it exits.
static STARTER: AtomicUsize = AtomicUsize::new(0);

pub(crate) fn note_starter() {
    STARTER.store(thread_identity(), SeqCst);
}

pub(crate) fn has_starter_exited() -> bool {
    STARTER.load(SeqCst) == 0
}

pub(super) fn note_thread_exit() {
    if STARTER.load(Relaxed) == thread_identity() {
        STARTER.store(0, SeqCst);
        now();
    }
}

#[inline]
pub(super) fn if_needed(cache: Option<&Cache>, is_holding: bool) {
    if IS_WAITING.load(Relaxed) != 0 && (is_holding || cache.is_some_and(Cache::is_seen_heavy)) {
        now();
    }
}

#[cold]
pub(crate) fn now() {
    if IS_WAITING.swap(0, SeqCst) != 0 {
        futex::wake(&IS_WAITING, 1);
    }
}

/// Sleeps until a `free` finds work for the calling thread, unless it `has_work` already.
pub(crate) fn wait(has_work: impl FnOnce() -> bool) {
    IS_WAITING.store(1, SeqCst);
    fence(SeqCst);
    if has_work() {
        IS_WAITING.store(0, Relaxed);
    }
    while IS_WAITING.load(Relaxed) != 0 {
        futex::wait(&IS_WAITING, 1);
    }
}
