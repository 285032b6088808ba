//! Block events, and asking the recorder which of them it samples.

use crate::event::{Event, Flags, Kind};
use crate::hub::{self, profiler::Mark};
#[cfg(feature = "record")]
pub(super) use crate::record::sampling::{skips_free, unless_sampled};
use crate::slab::Block;
use crate::thread::with_cache;

#[cfg(not(feature = "record"))]
pub(super) fn unless_sampled<T>(_: usize, _: impl FnOnce() -> Option<T>) -> Option<T> {
    None
}

#[cfg(not(feature = "record"))]
pub(super) fn skips_free(_: usize) -> bool {
    false
}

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

pub(super) fn allocated(block: Block, size: usize, zeroed: bool) {
    let flags = if zeroed { Flags::ZEROED } else { Flags::NONE };
    hub::send(&event(Kind::ALLOC, block, size).with(flags));
}

/// `block`, of which the program could use `size` bytes, is about to be freed.
pub(super) fn freeing(block: Block, size: usize) {
    hub::send(&event(Kind::FREE, block, size));
}

/// `block` is about to be resized. Its event comes too late to end a named buffer in it.
pub(super) fn resizing(block: Block, size: usize) {
    Mark::Release.send(block.addr().get(), size, &[]);
}

/// `old` became `new`, which may be the same. If not, `old` is about to be freed.
pub(super) fn reallocated(old: Block, new: Block, size: usize) {
    hub::send(&Event {
        old_address: old.as_ptr().cast(),
        ..event(Kind::REALLOC, new, size)
    });
}
