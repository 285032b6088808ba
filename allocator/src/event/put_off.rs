//! Releases that a handler's frees call for, which wait until it has returned.
//!
//! They are made at the end of the release or `free` that called the handler. They raise events in
//! turn, whose handlers may free again, so they go in rounds, which are cut off as nested
//! deliveries are. What a handler frees inside `malloc` waits for the thread's next release.

use super::deliver::{MAX_DEPTH, SELF_DEPTH};
use super::heaps;
use super::thread::{Thread, current};

/// Whether the calling thread must put its releases off. If so, it will catch up later.
pub(crate) fn puts_off() -> bool {
    current::with(|thread| {
        let in_handler = thread.depth.get() != 0;
        if in_handler {
            thread.owing.set(thread.owing.get() | thread.inside.get());
        }
        in_handler
    })
}

/// Makes the releases that were put off, unless a handler is still on the stack.
#[inline(always)]
pub(crate) fn catch_up() {
    if current::with(|thread| thread.owing.get()) != 0 {
        current::with(go_round);
    }
}

#[cold]
#[inline(never)]
fn go_round(thread: &Thread) {
    if thread.depth.get() != 0 || thread.is_catching_up.replace(true) {
        return;
    }
    for round in 1..=MAX_DEPTH {
        let owing = thread.owing.take();
        if owing == 0 {
            break;
        }
        if round >= SELF_DEPTH {
            thread.cut_off.set(thread.cut_off.get() | owing);
        }
        heaps::all().for_each(|heap| (heap.catch_up)());
    }
    thread.cut_off.set(0);
    thread.is_catching_up.set(false);
}
