//! Remembers which blocks sampling picked, so that their frees are recorded too.

use core::cell::UnsafeCell;
use core::sync::atomic::{AtomicU64, Ordering::Relaxed};

use tapmalloc_trace::{Event, Operation};

use super::reserve;
use super::session::Session;
use super::thread::Thread;
use crate::os::file::Failure;
use crate::sync::Lock;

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
    firsts: [u32; BUCKETS],
    entries: [Entry; ENTRIES],
}

/// The addresses of the live blocks that were picked.
pub(super) struct Sampled {
    /// For each chain, the [`bit`]s of its addresses. They are written under the lock. Every free
    /// reads one without it, and nearly always finds its own bit clear.
    filter: [AtomicU64; BUCKETS],
    /// The first entry that was given back, and the last that was ever used.
    spare: Lock<(u32, u32)>,
    /// Used under the lock.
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

    /// The part of a block event that concerns picked blocks. A resize is picked afresh.
    pub(super) fn pick(
        &self,
        mut event: Event,
        session: &Session,
        thread: &Thread,
    ) -> Option<Event> {
        let (old, is_new) = match event.operation {
            Operation::Free => (event.address, false),
            _ => (
                event.old_address,
                !thread.countdown.passes(event.size as usize),
            ),
        };
        let was_picked = old != 0 && self.remove(old as usize);
        if is_new {
            thread.countdown.draw(session.recorder.sample_interval);
            if !self.insert(event.address as usize) {
                session.stop("too many sampled blocks are live, so sample less often");
            }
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

    /// Whoever frees a block got it after it was inserted, and each later store keeps its bit. So a
    /// relaxed load cannot miss it.
    #[inline(always)]
    pub(super) fn may_contain(&self, address: usize) -> bool {
        self.filter[bucket(address)].load(Relaxed) & bit(address) != 0
    }

    /// False if there is no room.
    fn insert(&self, address: usize) -> bool {
        let mut guard = self.spare.lock();
        // SAFETY: the lock is held.
        let ((spare, last), chains) = (&mut *guard, unsafe { &mut *self.chains.get() });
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
    fn remove(&self, address: usize) -> bool {
        if !self.may_contain(address) {
            return false;
        }
        let mut spare = self.spare.lock();
        // SAFETY: the lock is held.
        let Chains { firsts, entries } = unsafe { &mut *self.chains.get() };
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
        assert_eq!(set.spare.lock().1, 3);
    }
}
