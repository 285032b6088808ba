//! Deferred releases: those that a handler's frees call for, which wait until it has returned.
//!
//! They are made before the release or `free` that called the handler returns. They raise events in
//! turn, whose handlers may free again, so they go in rounds, which are cut off as nested
//! deliveries are. What a handler frees inside `malloc` or `mmap` waits for the heap's next release
//! on that thread.
//!
//! Making them takes the heap's locks. A call from outside the heap, such as a hooked `munmap`, may
//! come from a signal handler that has interrupted `malloc`. So it makes them only if its own
//! handlers have just freed, which they may not do in that case.

use super::deliver::{MAX_DEPTH, SELF_DEPTH};
use super::heaps;
use super::thread::{Thread, current};

/// Whether the calling thread must defer its releases. If so, it will catch up later.
pub(crate) fn must_defer() -> bool {
    current::with(|thread| {
        let in_handler = thread.depth.get() != 0;
        if in_handler {
            (thread.deferred_by).update(|others| others | thread.inside.get());
            thread.may_catch_up.set(true);
        }
        in_handler
    })
}

/// A call is about to raise its events.
#[inline(always)]
pub(crate) fn begin_call() {
    current::with(|thread| {
        if thread.depth.get() == 0 {
            thread.may_catch_up.set(false);
        }
    });
}

/// Catches up if a handler has freed since [`begin_call`].
#[inline(always)]
pub(crate) fn end_call() {
    if current::with(|thread| thread.may_catch_up.get()) {
        current::with(release_in_rounds);
    }
}

/// Makes the deferred releases, unless a handler is still on the stack. For a heap's own calls.
#[inline(always)]
pub(crate) fn catch_up() {
    current::with(release_in_rounds);
}

/// Whether the calling thread has deferred releases.
#[inline(always)]
pub(crate) fn is_pending() -> bool {
    current::with(|thread| thread.deferred_by.get()) != 0
}

#[cold]
#[inline(never)]
fn release_in_rounds(thread: &Thread) {
    if thread.depth.get() != 0 || thread.is_catching_up.replace(true) {
        return;
    }
    for round in 1..=MAX_DEPTH {
        let deferred_by = thread.deferred_by.take();
        if deferred_by == 0 {
            break;
        }
        if round >= SELF_DEPTH {
            thread.cut_off.set(thread.cut_off.get() | deferred_by);
        }
        heaps::all().for_each(|heap| (heap.catch_up)());
    }
    thread.cut_off.set(0);
    thread.may_catch_up.set(false);
    thread.is_catching_up.set(false);
}
