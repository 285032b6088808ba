//! Remembers which live blocks were picked, so that their frees are noticed.

use core::mem;
use core::ops::Range;
use core::sync::atomic::{AtomicU64, Ordering::Relaxed};

const BUCKETS: usize = 1 << 16;
/// Neighbours within this many bytes share a bucket, so that the part of the filter in use stays in the
/// processor's cache.
const SPAN: usize = 1 << 10;

#[inline(always)]
fn bucket(address: usize) -> usize {
    address / SPAN % BUCKETS
}

#[inline(always)]
fn bit(address: usize) -> u64 {
    1 << (address / 16 % 64)
}

/// For each bucket of an [`AddressMap`], the bits of its addresses. It is written with the map, and
/// read without the map's lock. Zeros are empty.
pub struct Filter([AtomicU64; BUCKETS]);

impl Filter {
    /// Whoever frees a block got it after it was inserted, and each later store keeps its bit. So a
    /// relaxed load cannot miss it.
    #[inline(always)]
    pub fn may_contain(&self, address: usize) -> bool {
        self.0[bucket(address)].load(Relaxed) & bit(address) != 0
    }
}

/// A place in an [`AddressMap`].
#[derive(Clone, Copy)]
#[repr(C)]
pub struct Entry<T> {
    /// The complement of the address, which no leak checker takes for a pointer; or 0 if it is vacant.
    key: u64,
    next: u32,
    /// What is kept for the address.
    pub value: T,
}

impl<T> Entry<T> {
    /// The address, unless the place is vacant.
    pub fn address(&self) -> Option<usize> {
        (self.key != 0).then_some(!self.key as usize)
    }
}

/// A hash table for fewer than `N` addresses of blocks. Entries are reused, so only as many are touched
/// as were ever in use at once. Zeros are empty.
#[repr(C)]
pub struct AddressMap<T, const N: usize> {
    /// The last entry that was ever used.
    pub(crate) last: u32,
    /// The first of those that were given back.
    spare: u32,
    /// Entry 0 ends a chain.
    pub(crate) entries: [Entry<T>; N],
    firsts: [u32; BUCKETS],
}

impl<T: Copy, const N: usize> AddressMap<T, N> {
    /// False if there is no room.
    pub fn insert(&mut self, filter: &Filter, address: usize, value: T) -> bool {
        let index = match self.spare {
            0 => self.last + 1,
            spare => spare,
        };
        let Some(entry) = self.entries.get_mut(index as usize) else {
            return false;
        };
        match self.spare {
            0 => self.last = index,
            _ => self.spare = entry.next,
        }
        let next = mem::replace(&mut self.firsts[bucket(address)], index);
        let key = !address as u64;
        *entry = Entry { key, next, value };
        filter.0[bucket(address)].fetch_or(bit(address), Relaxed);
        true
    }

    /// Returns what was kept for `address`, if anything.
    pub fn remove(&mut self, filter: &Filter, address: usize) -> Option<T> {
        let (mut previous, mut index) = (0, self.firsts[bucket(address)]);
        let (mut removed, mut others) = (None, 0);
        while index != 0 {
            let Entry { key, next, value } = self.entries[index as usize % N];
            if key == !address as u64 {
                match previous {
                    0 => self.firsts[bucket(address)] = next,
                    _ => self.entries[previous as usize % N].next = next,
                }
                let entry = &mut self.entries[index as usize % N];
                (entry.key, entry.next) = (0, mem::replace(&mut self.spare, index));
                removed = Some(value);
            } else {
                (previous, others) = (index, others | bit(!key as usize));
            }
            index = next;
        }
        filter.0[bucket(address)].store(others, Relaxed);
        removed
    }

    /// Whether it has an address in `range`, which is short and starts at a multiple of 1 KiB.
    pub fn has_any_in(&self, range: Range<usize>) -> bool {
        let entry = |index: u32| (index != 0).then(|| &self.entries[index as usize % N]);
        let chain =
            |start| core::iter::successors(entry(self.firsts[bucket(start)]), |it| entry(it.next));
        let mut entries = range.clone().step_by(SPAN).flat_map(chain);
        entries.any(|entry| range.contains(&(!entry.key as usize)))
    }

    /// Removes each entry for which `keep` is false.
    pub fn retain(&mut self, filter: &Filter, mut keep: impl FnMut(usize, &mut T) -> bool) {
        for index in 1..=self.last as usize {
            let entry = &mut self.entries[index % N];
            if let Some(address) = entry.address().filter(|&it| !keep(it, &mut entry.value)) {
                self.remove(filter, address);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    extern crate std;

    use std::boxed::Box;

    use super::*;

    #[allow(unsafe_code)]
    fn empty() -> Box<(Filter, AddressMap<u8, 4>)> {
        // SAFETY: zeros are an empty filter and map.
        unsafe { Box::new_zeroed().assume_init() }
    }

    #[test]
    fn addresses_that_look_alike_are_told_apart_and_entries_are_reused() {
        const ALIKE: usize = 16 + BUCKETS * SPAN;
        let (filter, map) = &mut *empty();
        for _ in 0..3 {
            assert!([16, 32, ALIKE].iter().all(|&it| map.insert(filter, it, 7)));
            assert!(!map.insert(filter, 48, 7) && !filter.may_contain(48));
            assert!(filter.may_contain(16 + 2 * BUCKETS * SPAN));
            for address in [32, 16, ALIKE] {
                assert_eq!(map.has_any_in(0..4096), address != ALIKE);
                assert_eq!(map.remove(filter, address), Some(7));
                assert_eq!(map.remove(filter, address), None);
            }
            assert!(!filter.may_contain(16));
        }
    }

    #[test]
    fn an_emptied_map_is_as_new() {
        let (filter, map) = &mut *empty();
        for _ in 0..2 {
            assert!([16, 32, 48].iter().all(|&it| map.insert(filter, it, 0)));
            map.retain(filter, |address, _| address == 32);
            assert!(filter.may_contain(32) && !filter.may_contain(16));
            map.retain(filter, |_, _| false);
            assert!(!filter.may_contain(32));
        }
    }
}
