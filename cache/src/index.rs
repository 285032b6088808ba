//! Owns the entries, finds those that overlap a range, and picks which to evict.
//!
//! Ranges may overlap, so they are sorted by the power of two above their length and then by their
//! start: within one power, only those that start that near can reach an address.
//!
//! Invariant: an entry is never freed or moved before the index is. Reading allocates nothing.

use std::collections::BTreeSet;
use std::ops::Range;
use std::sync::Arc;

use crate::entry::Entry;

pub(crate) struct Index<K> {
    /// By number. Unlike a `Box`, an `Arc` may move while there are other pointers to its value.
    entries: Vec<Arc<Entry<K>>>,
    vacant: Vec<usize>,
    /// The order, start and number of each entry that is listed.
    listed: BTreeSet<(u32, usize, usize)>,
    /// A bit for each order in `listed`.
    orders: u64,
    bytes: usize,
    /// Where eviction goes on.
    hand: usize,
}

/// The length is at least two to this power, and less than twice that.
fn order(pages: &Range<usize>) -> u32 {
    pages.len().ilog2()
}

impl<K> Index<K> {
    pub(crate) fn new() -> Self {
        Self {
            entries: Vec::new(),
            vacant: Vec::new(),
            listed: BTreeSet::new(),
            orders: 0,
            bytes: 0,
            hand: 0,
        }
    }

    pub(crate) fn bytes(&self) -> usize {
        self.bytes
    }

    pub(crate) fn count(&self) -> usize {
        self.listed.len()
    }

    pub(crate) fn all(&self) -> impl Iterator<Item = &Entry<K>> {
        self.entries.iter().map(|entry| &**entry)
    }

    /// The listed entries that share a byte with `range`, which is not empty.
    pub(crate) fn overlapping(&self, range: Range<usize>) -> impl Iterator<Item = &Entry<K>> {
        let rest = |&orders: &u64| Some(orders & orders.wrapping_sub(1));
        std::iter::successors(Some(self.orders), rest)
            .take_while(|&orders| orders != 0)
            .map(u64::trailing_zeros)
            .flat_map(move |order| {
                let from = range
                    .start
                    .saturating_sub(usize::MAX >> (usize::BITS - 1 - order));
                self.listed.range((order, from, 0)..(order, range.end, 0))
            })
            .map(|&(_, _, number)| &*self.entries[number])
            .filter(move |entry| entry.pages().end > range.start)
    }

    /// Opens an entry for `pages`, which is not listed yet.
    pub(crate) fn open(&mut self, pages: &Range<usize>) -> Arc<Entry<K>> {
        let number = self.vacant.pop().unwrap_or_else(|| {
            let number = self.entries.len();
            self.entries.push(Arc::new(Entry::vacant(number)));
            number
        });
        self.entries[number].open(pages);
        Arc::clone(&self.entries[number])
    }

    pub(crate) fn list(&mut self, entry: &Entry<K>) {
        let pages = entry.pages();
        self.listed
            .insert((order(&pages), pages.start, entry.number));
        self.orders |= 1 << order(&pages);
        self.bytes += pages.len();
    }

    /// Does nothing if it is not listed.
    fn unlist(&mut self, entry: &Entry<K>) {
        let pages = entry.pages();
        let order = order(&pages);
        if self.listed.remove(&(order, pages.start, entry.number)) {
            self.bytes -= pages.len();
            let mut peers = self.listed.range((order, 0, 0)..(order + 1, 0, 0));
            if peers.next().is_none() {
                self.orders &= !(1 << order);
            }
        }
    }

    /// Unlists the entry with this number.
    pub(crate) fn withdraw(&mut self, number: usize) -> Arc<Entry<K>> {
        let entry = Arc::clone(&self.entries[number]);
        self.unlist(&entry);
        entry
    }

    /// Takes back an entry that has left the dead list and given up its key.
    pub(crate) fn vacate(&mut self, entry: &Entry<K>) {
        self.unlist(entry);
        self.vacant.push(entry.number);
    }

    /// Unlists an idle entry, which is then dead. Those with a recent hit go last.
    pub(crate) fn evict(&mut self) -> Option<Arc<Entry<K>>> {
        let count = self.entries.len();
        for step in 0..2 * count {
            let number = self.hand;
            self.hand = (number + 1) % count;
            if self.entries[number].try_evict(step < count) {
                return Some(self.withdraw(number));
            }
        }
        None
    }
}
