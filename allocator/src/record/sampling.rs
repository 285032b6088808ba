//! Drops the block events that are not sampled, and lets this copy's heap skip them altogether.
//!
//! Skipping only saves time: [`pick`] samples whatever reaches it, with the same countdown.

use core::ptr;
use core::sync::atomic::AtomicPtr;
use core::sync::atomic::Ordering::{Acquire, Release};

use tapmalloc_trace::{Event, Operation};

use super::sampled::Sampled;
use super::session::Session;
use super::thread::{Thread, current};
use crate::event::{self, Kind};

/// The picked blocks of the latest session. A fork has its parent's until its first event.
static SAMPLED: AtomicPtr<Sampled> = AtomicPtr::new(ptr::null_mut());

pub(super) fn begin(sampled: &'static Sampled) {
    SAMPLED.store(ptr::from_ref(sampled).cast_mut(), Release);
}

/// The part of a block event that concerns picked blocks. A resize is picked afresh.
pub(super) fn pick(
    sampled: &Sampled,
    mut event: Event,
    session: &Session,
    thread: &Thread,
) -> Option<Event> {
    let (old, is_new) = match event.operation {
        Operation::Free => (event.address, false),
        _ => (
            event.old_address,
            !thread.countdown.passes(event.size as usize),
        ),
    };
    let was_picked = old != 0 && sampled.remove(old as usize);
    if is_new {
        thread.countdown.draw(session.settings.sample_interval);
        if !sampled.insert(event.address as usize) {
            session
                .output
                .stop(&"too many sampled blocks are live, so sample less often");
        }
    }
    // If a resize's new block is left out, the gap follows this event.
    let gap_follows = !is_new && (!was_picked || event.operation == Operation::Realloc);
    if thread.gap.replace(gap_follows) {
        event.flags |= Event::AFTER_GAP;
    }
    match (was_picked, is_new) {
        (false, false) => return None,
        (false, true) => (event.operation, event.old_address) = (Operation::Alloc, 0),
        (true, false) => {
            (event.operation, event.address) = (Operation::Free, old);
            (event.size, event.old_address) = (0, 0);
        }
        (true, true) => {}
    }
    Some(event)
}

/// Whether nobody but a sampling recorder listens to blocks.
pub(crate) fn is_possible() -> bool {
    !SAMPLED.load(Acquire).is_null() && event::subscribers(Kind::BLOCKS) == 1
}

/// Runs `allocate`, unless a block of `size` is to be picked. What it returns needs no event.
#[inline(always)]
pub(crate) fn unless_sampled<T>(size: usize, allocate: impl FnOnce() -> Option<T>) -> Option<T> {
    current::with(|thread| {
        let block = thread.countdown.count(size, allocate)?;
        thread.gap.set(true);
        Some(block)
    })
}

/// Whether the block at `address`, which is about to be freed, surely was not picked.
#[inline(always)]
pub(crate) fn skips_free(address: usize) -> bool {
    // SAFETY: it is null, or a set that lasts for good.
    let skips =
        unsafe { SAMPLED.load(Acquire).as_ref() }.is_some_and(|set| !set.may_contain(address));
    if skips {
        current::with(|thread| thread.gap.set(true));
    }
    skips
}
