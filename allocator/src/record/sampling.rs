//! Drops the block events that are not sampled.
//!
//! This copy's heap picks the samples itself, and may raise no event for other blocks. The events of
//! another copy's heap all come here, and are picked by the recorder's own countdown.

use core::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use tapmalloc_trace::{Event, Operation};

use super::sampled::Sampled;
use super::session::Session;
use super::thread::{Thread, current};

/// The sample interval of the recording, or 0.
static INTERVAL: AtomicUsize = AtomicUsize::new(0);

pub(super) fn begin(interval: u64) {
    INTERVAL.store(interval as usize, Relaxed);
}

/// The sample interval, if this copy has a recorder that samples.
pub(crate) fn interval() -> Option<usize> {
    Some(INTERVAL.load(Relaxed)).filter(|&interval| interval != 0)
}

/// Runs `send`, which sends an event on whose new block the heap has decided.
pub(crate) fn with_verdict(is_picked: bool, follows_gap: bool, send: impl FnOnce()) {
    let outer = current::with(|thread| {
        thread.gap.set(thread.gap.get() || follows_gap);
        thread.verdict.replace(1 + u8::from(is_picked))
    });
    send();
    current::with(|thread| thread.verdict.set(outer));
}

/// The part of a block event that concerns picked blocks. A resize is picked afresh.
pub(super) fn pick(
    sampled: &Sampled,
    mut event: Event,
    session: &Session,
    thread: &Thread,
) -> Option<Event> {
    let interval = session.settings.sample_interval;
    let (old, is_new) = match (event.operation, thread.verdict.get()) {
        (Operation::Free, _) => (event.address, false),
        (_, 0) => (
            event.old_address,
            thread.countdown.picks(event.size, interval),
        ),
        (_, verdict) => (event.old_address, verdict == 2),
    };
    let was_picked = old != 0 && sampled.remove(old as usize);
    if is_new && !sampled.insert(event.address as usize) {
        (session.output).stop(&"too many sampled blocks are live, so sample less often");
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
