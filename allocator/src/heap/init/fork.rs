//! Keeping the heap whole across `fork`.
//!
//! The forking thread takes every lock, so that the child gets each arena between two operations.
//! Other code that holds two takes them in the same order: an arena's inside [`CACHES`] or
//! [`ADDING`]. Other threads' caches may be half changed, so the child forgets them and the blocks in them.

use super::background;
use crate::heap::base::CACHES;
use crate::heap::central::table::{self, ADDING};
use crate::heap::tcache::binding::arena_of;
use crate::heap::vm::unmap_later;
use crate::heap::{direct, reclaim};
use crate::os::{errno, process};
use crate::sync::elision;
use crate::thread;

unsafe extern "C" {
    fn _IO_list_lock();
    fn _IO_list_unlock();
    fn _IO_list_resetlock();
}

/// Registers the handlers. This may call `malloc`, so `malloc` does not call it.
pub(super) fn register() {
    // SAFETY: the handlers may run at any `fork`.
    errno::preserve(|| unsafe { libc::pthread_atfork(Some(prepare), Some(parent), Some(child)) });
}

unsafe extern "C" fn prepare() {
    if process::is_single_threaded() {
        return;
    }
    // stdio allocates while it holds this lock, and `fork` is about to take it.
    // SAFETY: the lock is recursive, and is let go after the fork.
    unsafe { _IO_list_lock() };
    CACHES.hold();
    ADDING.hold();
    table::all().for_each(|arena| arena.state.hold());
    direct::TOTALS.hold();
    unmap_later::LIST.hold();
    // SAFETY: those are all the heap's locks, and no arena is added while they are held.
    unsafe { elision::set_holds_all_locks(true) };
}

unsafe extern "C" fn parent() {
    if elision::holds_all_locks() {
        // SAFETY: this thread took these locks in `prepare`.
        unsafe {
            release_all();
            _IO_list_unlock();
        }
    }
}

unsafe extern "C" fn child() {
    if elision::holds_all_locks() {
        CACHES.lock().keep_only(process::thread_identity());
        for arena in table::all() {
            arena.vacate();
            // SAFETY: the child has no other thread.
            unsafe { reclaim::abandon_loans(arena) };
        }
        thread::with_cache(|cache| cache.map(|cache| arena_of(cache).enter()));
        // SAFETY: this thread took these locks in `prepare`, before the fork.
        unsafe {
            release_all();
            _IO_list_resetlock();
        }
        background::start();
    }
}

/// # Safety
/// The calling thread holds every lock.
unsafe fn release_all() {
    // SAFETY: this thread holds each lock. `ADDING` goes after the arenas, so that they are the same ones.
    unsafe {
        elision::set_holds_all_locks(false);
        unmap_later::LIST.release();
        direct::TOTALS.release();
        table::all().for_each(|arena| arena.state.release());
        ADDING.release();
        CACHES.release();
    }
}
