//! Remembers the slots that did not hold a function's first definition, so that each gets its own
//! target back. Those are few: slots of another hooker, and slots that bypass a wrapper.
//!
//! An entry may outlive its object. That is harmless: it is asked for only by a slot that holds
//! the hook, and it selects among that hook's targets rather than storing one.

use core::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use crate::Hook;
use crate::loader::Locked;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Held {
    Home = 0,
    Foreign = 1,
}

struct Entry {
    /// The hook's address, or zero in a free entry.
    owner: AtomicUsize,
    /// The slot's address, with `Held` in the lowest bit.
    slot: AtomicUsize,
}

static ENTRIES: [Entry; 1024] = [const {
    Entry {
        owner: AtomicUsize::new(0),
        slot: AtomicUsize::new(0),
    }
}; 1024];

/// No entry beyond this count was ever used, so their pages stay untouched.
static USED: AtomicUsize = AtomicUsize::new(0);

fn key(hook: &Hook) -> usize {
    core::ptr::from_ref(hook).addr()
}

fn entries_of(hook: &Hook) -> impl Iterator<Item = &'static Entry> {
    let used = ENTRIES.iter().take(USED.load(Relaxed));
    used.filter(|entry| entry.owner.load(Relaxed) == key(hook))
}

/// When the journal is full the slot goes unrecorded, and will get the first definition.
pub fn record(_: &Locked, hook: &Hook, slot: usize, held: Held) {
    let is_free = |(_, entry): &(usize, &Entry)| entry.owner.load(Relaxed) == 0;
    if let Some((index, entry)) = ENTRIES.iter().enumerate().find(is_free) {
        entry.owner.store(key(hook), Relaxed);
        entry.slot.store(slot | held as usize, Relaxed);
        USED.fetch_max(index + 1, Relaxed);
    }
}

pub fn recall(_: &Locked, hook: &Hook, slot: usize) -> Option<Held> {
    entries_of(hook).find_map(|entry| match entry.slot.load(Relaxed) ^ slot {
        0 => Some(Held::Home),
        1 => Some(Held::Foreign),
        _ => None,
    })
}

pub fn forget(_: &Locked, hook: &Hook) {
    entries_of(hook).for_each(|entry| entry.owner.store(0, Relaxed));
}
