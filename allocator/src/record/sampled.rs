//! Remembers which blocks sampling picked, so that their frees are recorded too.

use core::cell::UnsafeCell;
use core::sync::atomic::{AtomicU64, Ordering::Relaxed};

use super::support::reserve;
use crate::os::file::Failure;
use crate::sync::Turn;

const BUCKETS: usize = 1 << 16;
const ENTRIES: usize = 1 << 22;

#[derive(Clone, Copy)]
#[repr(C, packed(4))]
struct Entry {
    address: usize,
    next: u32,
}

/// A hash table in which entry 0 ends a chain. Zeros are empty.
struct Chains {
    /// The first entry that was given back, and the last that was ever used.
    spare: (u32, u32),
    firsts: [u32; BUCKETS],
    entries: [Entry; ENTRIES],
}

/// The addresses of the live blocks that were picked.
pub(super) struct Sampled {
    /// For each chain, the [`bit`]s of its addresses. They are written under `turn`. Every free
    /// reads one without it, and nearly always finds its own bit clear.
    filter: [AtomicU64; BUCKETS],
    /// A signal handler that interrupts its holder raises no block event, so it does not come here.
    turn: Turn,
    /// Used by the holder of the turn.
    chains: UnsafeCell<Chains>,
}

/// Neighbours share a bucket, so that the part of the filter in use stays in the processor's cache.
#[inline(always)]
fn bucket(address: usize) -> usize {
    (address >> 10) % BUCKETS
}

#[inline(always)]
fn bit(address: usize) -> u64 {
    1 << ((address >> 4) % 64)
}

impl Sampled {
    pub(super) fn new() -> Result<&'static Self, Failure> {
        // SAFETY: the mapping lasts for good, and zeros are valid for each field.
        Ok(unsafe { reserve::<Self>()?.as_ref() })
    }

    /// Whoever frees a block got it after it was inserted, and each later store keeps its bit. So a
    /// relaxed load cannot miss it.
    #[inline(always)]
    pub(super) fn may_contain(&self, address: usize) -> bool {
        self.filter[bucket(address)].load(Relaxed) & bit(address) != 0
    }

    /// False if there is no room.
    pub(super) fn insert(&self, address: usize) -> bool {
        // SAFETY: this thread holds the turn.
        self.turn
            .take(|| self.link(unsafe { &mut *self.chains.get() }, address))
    }

    fn link(&self, chains: &mut Chains, address: usize) -> bool {
        let (spare, last) = &mut chains.spare;
        let index = if *spare != 0 { *spare } else { *last + 1 };
        let Some(entry) = chains.entries.get_mut(index as usize) else {
            return false;
        };
        (*spare, *last) = (entry.next, index.max(*last));
        let next = core::mem::replace(&mut chains.firsts[bucket(address)], index);
        *entry = Entry { address, next };
        self.filter[bucket(address)].fetch_or(bit(address), Relaxed);
        true
    }

    /// False if it was not there.
    pub(super) fn remove(&self, address: usize) -> bool {
        // SAFETY: this thread holds the turn.
        let unlink = || self.unlink(unsafe { &mut *self.chains.get() }, address);
        self.may_contain(address) && self.turn.take(unlink)
    }

    fn unlink(&self, chains: &mut Chains, address: usize) -> bool {
        let Chains {
            spare,
            firsts,
            entries,
        } = chains;
        let (mut previous, mut index) = (0, firsts[bucket(address)]);
        let (mut was_there, mut others) = (false, 0);
        while index != 0 {
            let entry = entries[index as usize % ENTRIES];
            if { entry.address } == address {
                match previous {
                    0 => firsts[bucket(address)] = entry.next,
                    _ => entries[previous as usize % ENTRIES].next = entry.next,
                }
                entries[index as usize % ENTRIES].next = core::mem::replace(&mut spare.0, index);
                was_there = true;
            } else {
                (previous, others) = (index, others | bit(entry.address));
            }
            index = entry.next;
        }
        self.filter[bucket(address)].store(others, Relaxed);
        was_there
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn addresses_that_look_alike_are_told_apart_and_entries_are_reused() {
        const ALIKE: usize = 16 + (BUCKETS << 10);
        let set = Sampled::new().ok().unwrap();
        for _ in 0..3 {
            assert!([16, 32, ALIKE].into_iter().all(|it| set.insert(it)));
            assert!(!set.may_contain(48));
            assert!(set.may_contain(16 + 2 * (BUCKETS << 10)));
            for address in [32, ALIKE, 16] {
                assert!(set.remove(address) && !set.remove(address));
            }
            assert!(!set.may_contain(16));
        }
        // SAFETY: no other thread has the set.
        assert_eq!(unsafe { (*set.chains.get()).spare.1 }, 3);
    }
}
