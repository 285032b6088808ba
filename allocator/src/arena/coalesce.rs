//! Freeing and resizing: the operations that join a chunk with its neighbours.

use super::chunk::{FREE, MINIMUM, PREVIOUS_FREE, ROLE_FREE};
use super::{Arena, Chunk, Span};
use crate::fault::Fault;

impl Arena {
    /// Takes `chunk` back.
    ///
    /// # Safety
    /// `chunk` is in use, came from this arena, and is not used again.
    #[inline]
    pub(crate) unsafe fn free(&mut self, chunk: Chunk) {
        // The headers that a merge swallows, the next chunk's too, become dirty bytes of the body.
        let all = Span::new(chunk.address(), chunk.address() + chunk.size() + MINIMUM);
        self.merge(chunk, all, |_| {});
    }

    /// Files `chunk` as one with its free neighbours. `swallow` gets each header that this ends.
    #[inline]
    pub(super) fn merge(&mut self, chunk: Chunk, mut dirty: Span, swallow: impl Fn(Chunk)) {
        let (mut first, mut size) = (chunk, chunk.size());
        let (next, block) = (chunk.offset(size), chunk.block().addr().get());
        if chunk.has(FREE) {
            Fault::DoubleFree.stop(block);
        }
        if next.has(PREVIOUS_FREE) || !next.is_sealed() {
            Fault::Overflow.stop(block);
        }
        if next.has(FREE) {
            let (next_size, next_dirty) = self.unfile(next);
            (size, dirty) = (size + next_size, dirty.hull(next_dirty));
            swallow(next);
        }
        if chunk.has(PREVIOUS_FREE) {
            let distance = chunk.previous_size();
            if distance > self.totals.free || !distance.is_multiple_of(super::HEADER) {
                Fault::DamagedHeader.stop(block);
            }
            first = chunk.back(distance);
            let (previous_size, previous_dirty) = self.unfile(first);
            if previous_size != distance {
                Fault::DamagedHeader.stop(block);
            }
            (size, dirty) = (size + distance, dirty.hull(previous_dirty));
            // What is left of the header gives a second free away.
            chunk.set_role(ROLE_FREE);
            swallow(chunk);
        }
        self.file(first, size, dirty.clip(first.body(size)));
    }

    /// Makes `chunk` hold a block of `bytes` without moving it. False if the room after it is taken.
    ///
    /// # Safety
    /// `chunk` is in use and came from this arena. Bytes cut off its end are not used again.
    pub(crate) unsafe fn resize(&mut self, chunk: Chunk, bytes: usize) -> bool {
        let (old, size) = (chunk.size(), Chunk::size_for(bytes));
        if size <= old {
            if old - size >= MINIMUM {
                let rest = chunk.offset(size);
                chunk.set_size(size);
                rest.write(old - size, 0, ROLE_FREE);
                // SAFETY: `rest` is now a chunk of its own, which the caller gave up.
                unsafe { self.free(rest) };
            }
            return true;
        }
        let next = chunk.offset(old);
        let reserved = if self.top == Some(next) { MINIMUM } else { 0 };
        if !next.has(FREE) || old + next.size() < size + reserved {
            return false;
        }
        let (next_size, dirty) = self.unfile(next);
        let gained = Span::new(next.address(), chunk.address() + size);
        let kept = self.keep_front(chunk, old + next_size, size, dirty);
        chunk.set_size(kept);
        self.note_use(kept - old, dirty.clip(gained));
        true
    }

    /// True if `chunk`, which is in use, would have room after it once the home segment grew.
    pub(crate) fn is_last(&self, chunk: Chunk) -> bool {
        self.top == Some(chunk.offset(chunk.size()))
    }
}
