//! Block events, and telling the recorder which of them are its samples.

use crate::event::{Event, Flags, Kind};
use crate::heap::sampler::Verdict;
use crate::hub::{self, profiler::Mark};
use crate::slab::Block;
use crate::thread::with_cache;

fn event(kind: Kind, block: Block, size: usize) -> Event {
    Event {
        arena: with_cache(|cache| cache.map_or(0, |cache| cache.arena().into())),
        ..Event::new(kind, block.as_ptr().cast(), size)
    }
}

/// An allocation or a resize that will be reported begins.
#[inline]
pub(super) fn allocating() {
    hub::get().on_allocating.call();
}

pub(super) fn allocated(block: Block, size: usize, zeroed: bool, verdict: Option<Verdict>) {
    let flags = if zeroed { Flags::ZEROED } else { Flags::NONE };
    send(&event(Kind::ALLOC, block, size).with(flags), verdict);
}

/// `block`, of which the program could use `size` bytes, is about to be freed.
pub(super) fn freeing(block: Block, size: usize, verdict: Option<Verdict>) {
    send(&event(Kind::FREE, block, size), verdict);
}

/// `block` is about to be resized. Its event comes too late to end a named buffer in it.
pub(super) fn resizing(block: Block, size: usize) {
    Mark::Release.send(block.addr().get(), size, &[]);
}

/// `old` became `new`, which may be the same. If not, `old` is about to be freed.
pub(super) fn reallocated(old: Block, new: Block, size: usize, verdict: Option<Verdict>) {
    let event = Event {
        old_address: old.as_ptr().cast(),
        ..event(Kind::REALLOC, new, size)
    };
    send(&event, verdict);
}

#[inline(always)]
fn send(event: &Event, verdict: Option<Verdict>) {
    match verdict {
        #[cfg(feature = "record")]
        Some(Verdict {
            is_picked,
            follows_gap,
        }) => {
            crate::record::sampling::with_verdict(is_picked, follows_gap, || hub::send(event));
        }
        _ => hub::send(event),
    }
}
