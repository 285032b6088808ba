//! Guesses at which entry covers an address, so that a hit needs no lock.
//!
//! A guess may be wrong or out of date; it only has to point at an entry of the same cache. One
//! table goes by page, for small buffers, and one by 2 MiB, for look-ups all over a large one.

#![allow(unsafe_code)]

use std::ops::Range;
use std::ptr;
use std::sync::atomic::AtomicPtr;
use std::sync::atomic::Ordering::{Acquire, Release};

use crate::entry::Entry;

const PLACE_BITS: u32 = 12;
const FINE: u32 = 12;
const COARSE: u32 = 21;

pub(crate) struct Hints<K> {
    fine: Table<K>,
    coarse: Table<K>,
}

struct Table<K>(Box<[AtomicPtr<Entry<K>>]>);

impl<K> Table<K> {
    fn new() -> Self {
        Self((0..1 << PLACE_BITS).map(|_| AtomicPtr::default()).collect())
    }

    /// Fibonacci hashing, since buffers tend to lie a power of two apart.
    #[inline]
    fn place(&self, unit: usize) -> &AtomicPtr<Entry<K>> {
        let hash = (unit as u64).wrapping_mul(0x9e37_79b9_7f4a_7c15);
        &self.0[(hash >> (u64::BITS - PLACE_BITS)) as usize]
    }

    #[inline]
    fn guess(&self, unit: usize, range: &Range<usize>) -> Option<&Entry<K>> {
        // SAFETY: it is null or an entry of this cache, which lives as long as the hints do.
        unsafe { self.place(unit).load(Acquire).as_ref() }.filter(|entry| entry.covers(range))
    }
}

impl<K> Hints<K> {
    pub(crate) fn new() -> Self {
        Self {
            fine: Table::new(),
            coarse: Table::new(),
        }
    }

    /// An entry that covered `range` a moment ago.
    #[inline]
    pub(crate) fn guess(&self, range: &Range<usize>) -> Option<&Entry<K>> {
        let fine = self.fine.guess(range.start >> FINE, range);
        fine.or_else(|| self.coarse.guess(range.start >> COARSE, range))
    }

    /// # Safety
    /// `entry` belongs to the same cache, and so lives as long as the hints do.
    pub(crate) unsafe fn note(&self, address: usize, entry: &Entry<K>) {
        let entry = ptr::from_ref(entry).cast_mut();
        self.fine.place(address >> FINE).store(entry, Release);
        self.coarse.place(address >> COARSE).store(entry, Release);
    }
}
