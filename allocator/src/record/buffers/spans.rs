//! Where the tracked buffers lie, so that a free can be passed over without the lock.

use core::ops::Range;
use core::sync::atomic::AtomicUsize;
use core::sync::atomic::Ordering::{Relaxed, Release};

use crate::os::memory;

/// How many buffers can be tracked at a time.
pub(super) const CAPACITY: usize = 1024;

/// The bytes of the buffer in each slot of the table. Zeros are no buffers. A program that frees a
/// buffer has ordered that after naming it, so relaxed loads find it.
pub(super) struct Spans {
    /// No slot from here on has ever been used.
    used: AtomicUsize,
    /// The start and the end, which is 0 in a free slot.
    ends: [[AtomicUsize; 2]; CAPACITY],
}

impl Spans {
    /// The slot and the bytes of each buffer.
    pub(super) fn all(&self) -> impl Iterator<Item = (usize, Range<usize>)> + Clone {
        let ends = self.ends.iter().take(self.used.load(Relaxed));
        let spans = ends.map(|[start, end]| start.load(Relaxed)..end.load(Relaxed));
        spans.enumerate().filter(|(_, span)| !span.is_empty())
    }

    /// Fills a free slot. The end comes last, so that a fork finds all of the span or none.
    pub(super) fn set(&self, slot: usize, span: Range<usize>) {
        self.used.fetch_max(slot + 1, Relaxed);
        let [start, end] = &self.ends[slot % CAPACITY];
        debug_assert!(end.load(Relaxed) == 0);
        start.store(span.start, Relaxed);
        end.store(span.end, Release);
    }

    pub(super) fn clear(&self, slot: usize) {
        self.ends[slot % CAPACITY][1].store(0, Relaxed);
    }
}

/// The pages that hold any of `span`.
pub(super) fn pages_around(span: &Range<usize>) -> Range<usize> {
    let mask = memory::page_size() - 1;
    span.start & !mask..(span.end + mask) & !mask
}

pub(super) fn meet(one: &Range<usize>, other: &Range<usize>) -> bool {
    one.start < other.end && other.start < one.end
}
