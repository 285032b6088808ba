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
use crate::heap::{direct, reclaim, sampler};
use crate::os::c_library::{self, HeapLocks};
use crate::os::{errno, process};
use crate::sync::elision;
use crate::thread;

/// Registers the handlers. This may call `malloc`, so `malloc` does not call it.
pub(super) fn register() {
    errno::preserve(c_library::lock_around_fork::<AllLocks>);
}

/// Registers the handlers where a constructor would be too late. The loader is still relocating, so
/// this may use little of libc, and no TLS.
#[inline(always)]
pub fn at_relocation() {
    if c_library::must_register_early() {
        c_library::lock_around_fork::<AllLocks>();
    }
}

struct AllLocks;

impl HeapLocks for AllLocks {
    unsafe fn hold() {
        sampler::profile::PROFILE.hold();
        sampler::SAMPLES.hold();
        CACHES.hold();
        ADDING.hold();
        table::all().for_each(|arena| arena.state.hold());
        direct::TOTALS.hold();
        unmap_later::LIST.hold();
        // SAFETY: those are all the heap's locks, and no arena is added while they are held.
        unsafe { elision::set_holds_all_locks(true) };
    }

    fn are_held() -> bool {
        elision::holds_all_locks()
    }

    unsafe fn release_in_parent() {
        // SAFETY: this thread took the locks in `hold`.
        unsafe { release_all() };
    }

    unsafe fn release_in_child() {
        CACHES.lock().keep_only(process::thread_identity());
        for arena in table::all() {
            arena.vacate();
            // SAFETY: the child has no other thread.
            unsafe { reclaim::abandon_loans(arena) };
        }
        thread::with_cache(|cache| cache.map(|cache| arena_of(cache).enter()));
        // SAFETY: this thread took the locks in `hold`, before the fork.
        unsafe { release_all() };
    }

    fn resume_in_child() {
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
        sampler::SAMPLES.release();
        sampler::profile::PROFILE.release();
    }
}
