//! Releases that found the index locked, and wait for its next writer.
//!
//! Invariant: `count` is above zero from the return of a `push` until a drain has applied it. A
//! push fills its cell before it counts itself, and a drain takes off only what it had read before
//! it looked at the cells. Nothing here waits or allocates.

use std::ops::Range;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize};

const CELLS: usize = 128;
const UNIT: usize = 4096;
/// A cell holds a range's first unit above this many bits of its length, or zero.
const LENGTH_BITS: u32 = 28;

pub(crate) struct Deferred {
    count: AtomicUsize,
    /// A release found no cell, or was too big for one.
    everything: AtomicBool,
    cells: [AtomicU64; CELLS],
}

impl Deferred {
    pub(crate) const fn new() -> Self {
        Self {
            count: AtomicUsize::new(0),
            everything: AtomicBool::new(false),
            cells: [const { AtomicU64::new(0) }; CELLS],
        }
    }

    #[inline]
    pub(crate) fn is_empty(&self) -> bool {
        self.count.load(SeqCst) == 0
    }

    /// `range` is not empty.
    pub(crate) fn push(&self, range: &Range<usize>) {
        let first = (range.start / UNIT) as u64;
        let length = range.end.div_ceil(UNIT) as u64 - first;
        let fits = first >> (u64::BITS - LENGTH_BITS) == 0 && length >> LENGTH_BITS == 0;
        let word = first << LENGTH_BITS | length;
        let holds = |cell: &AtomicU64| match cell.load(SeqCst) {
            0 => cell.compare_exchange(0, word, SeqCst, SeqCst).is_ok(),
            held => held == word,
        };
        if !(fits && self.cells.iter().any(holds)) {
            self.everything.store(true, SeqCst);
        }
        self.count.fetch_add(1, SeqCst);
    }

    /// One thread may drain at a time.
    pub(crate) fn drain(&self, mut apply: impl FnMut(Range<usize>)) {
        let count = self.count.load(SeqCst);
        if count == 0 {
            return;
        }
        for cell in self.cells.iter().filter(|cell| cell.load(SeqCst) != 0) {
            let word = cell.swap(0, SeqCst);
            let first = (word >> LENGTH_BITS) as usize;
            let length = (word & ((1 << LENGTH_BITS) - 1)) as usize;
            // With 32 bits, a range may end at the top of the address space.
            apply(first * UNIT..(first + length).saturating_mul(UNIT));
        }
        if self.everything.swap(false, SeqCst) {
            apply(0..usize::MAX);
        }
        self.count.fetch_sub(count, SeqCst);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_release_is_covered_however_many_and_wherever() {
        let many = (0..CELLS + 1).map(|index| index * UNIT..index * UNIT + 1);
        let lone = [5..UNIT + 1, 1 << 48..(1 << 48) + 1, UNIT..1 << 41];
        for ranges in lone.map(|it| vec![it]).into_iter().chain([many.collect()]) {
            let (deferred, mut applied) = (Deferred::new(), Vec::new());
            ranges.iter().for_each(|range| deferred.push(range));
            assert!(!deferred.is_empty());
            deferred.drain(|range| applied.push(range));
            assert!(deferred.is_empty());
            for range in ranges {
                let covers = |it: &Range<usize>| it.start <= range.start && range.end <= it.end;
                assert!(applied.iter().any(covers), "{range:?} in {applied:?}");
            }
        }
    }
}
