//! The subscribers: adding, calling and removing them, all without a lock, so that a handler and
//! the child of a fork may do any of the three.
//!
//! A slot's key says what state it is in:
//!
//! ```text
//! FREE ─> HELD ─> priority:id ─> HELD ─> FREE      HELD: one thread is filling or emptying it
//!                                 ↕
//!                              RETIRED              removed, but a call may still be under way
//! ```
//!
//! A caller names the subscriber in a reader slot and then reads the key again; a remover changes
//! the key and then scans the reader slots.
//! All four steps are sequentially consistent, so either the caller
//! backs off or the remover sees it. A slot is emptied only when nobody is seen, so a handler and
//! its argument stay valid for the whole of each call.
//!
//! Calls only `readers` and `sync`; loom compiles this file.

use core::ffi::c_void;
use core::sync::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};

use super::readers::{Claim, HANDLERS, Readers, Span};
use crate::sync::atomic::{AtomicPtr, AtomicU32, AtomicU64};

const KINDS: usize = if cfg!(loom) { 2 } else { 16 };

const FREE: u64 = 0;
const HELD: u64 = 1 << 32;
const RETIRED: u64 = 2 << 32;

/// What the registry keeps for a subscriber. It does not look behind the pointers.
#[derive(Clone, Copy)]
pub struct Entry {
    pub kinds: u32,
    pub handler: *mut c_void,
    pub argument: *mut c_void,
    pub destructor: *mut c_void,
}

#[cfg_attr(loom, derive(Default))]
struct Slot {
    /// Live keys have an id above zero in the low half, and sort in calling order.
    key: AtomicU64,
    kinds: AtomicU32,
    handler: AtomicPtr<c_void>,
    argument: AtomicPtr<c_void>,
    destructor: AtomicPtr<c_void>,
}

/// A live subscriber, as it was at some moment.
#[derive(Clone, Copy)]
pub struct Subscriber {
    pub slot: usize,
    key: u64,
}

/// A slot that was taken out of service, and is the holder's to [`Registry::empty`] or retire.
#[must_use]
pub struct Removed(usize);

/// This copy's subscribers.
#[cfg(not(loom))]
pub static REGISTRY: Registry = Registry::new();

#[cfg_attr(loom, derive(Default))]
#[repr(C)]
pub struct Registry {
    /// For each kind, a bit for each slot that wants it.
    listeners: [AtomicU64; KINDS],
    slots: [Slot; HANDLERS],
    last_id: AtomicU32,
    pub readers: Readers,
}

impl Registry {
    #[cfg(not(loom))]
    const fn new() -> Self {
        Self {
            listeners: [const { AtomicU64::new(0) }; KINDS],
            slots: [const {
                Slot {
                    key: AtomicU64::new(FREE),
                    kinds: AtomicU32::new(0),
                    handler: AtomicPtr::new(core::ptr::null_mut()),
                    argument: AtomicPtr::new(core::ptr::null_mut()),
                    destructor: AtomicPtr::new(core::ptr::null_mut()),
                }
            }; HANDLERS],
            last_id: AtomicU32::new(0),
            readers: Readers::new(),
        }
    }

    /// A bit for each slot that wants `kind`, a single bit.
    #[inline]
    pub fn listeners_of(&self, kind: u32) -> u64 {
        let listeners = self.listeners.get(kind.trailing_zeros() as usize);
        listeners.map_or(0, |slots| slots.load(SeqCst))
    }

    /// A bit for each slot that wants any of `kinds`.
    #[inline]
    pub fn listeners(&self, kinds: u32) -> u64 {
        bits(kinds.into()).fold(0, |all, kind| all | self.listeners_of(1 << kind))
    }

    /// Adds a subscriber, unless every slot is taken.
    pub fn add(&self, entry: Entry, priority: i32) -> Option<Subscriber> {
        let index = self.slots.iter().position(|slot| slot.hold(FREE))?;
        let slot = &self.slots[index];
        slot.kinds.store(entry.kinds, Relaxed);
        slot.handler.store(entry.handler, Relaxed);
        slot.argument.store(entry.argument, Relaxed);
        slot.destructor.store(entry.destructor, Relaxed);
        for kind in bits(entry.kinds.into()) {
            self.listeners[kind % KINDS].fetch_or(1 << index, SeqCst);
        }
        let rank = priority.cast_unsigned() ^ (1 << 31);
        let key = u64::from(rank) << 32 | u64::from(self.fresh_id());
        slot.key.store(key, SeqCst);
        Some(Subscriber { slot: index, key })
    }

    /// Ids fit a positive C `int`, and come round again only after two billion subscriptions.
    fn fresh_id(&self) -> u32 {
        loop {
            let id = self.last_id.fetch_add(1, Relaxed).wrapping_add(1) & (u32::MAX >> 1);
            if id != 0 && self.find(id).is_none() {
                return id;
            }
        }
    }

    fn find(&self, id: u32) -> Option<Subscriber> {
        let mut live = (0..HANDLERS).filter_map(|slot| self.live(slot));
        live.find(|subscriber| subscriber.id() == id)
    }

    /// Who is in `slot` now.
    #[inline]
    pub fn live(&self, slot: usize) -> Option<Subscriber> {
        let key = self.slots[slot % HANDLERS].key.load(Acquire);
        Some(Subscriber { slot, key }).filter(|subscriber| subscriber.id() != 0)
    }

    /// Who among `slots` is to be called first. There are few, so nothing is kept sorted.
    #[inline]
    pub fn first(&self, slots: u64) -> Option<Subscriber> {
        let live = bits(slots).filter_map(|slot| self.live(slot));
        live.min_by_key(|subscriber| subscriber.key)
    }

    /// Runs `call` unless `subscriber` has gone. A release of `span` is in flight from before the
    /// call until the caller leaves with the claim; without a span, the claim holds nothing.
    #[inline(always)]
    pub fn call(
        &self,
        subscriber: Subscriber,
        hint: usize,
        span: Span,
        call: impl FnOnce(Entry),
    ) -> Claim {
        let slot = &self.slots[subscriber.slot % HANDLERS];
        let claim = self.readers.enter(hint, Some(subscriber.slot), span);
        if slot.key.load(SeqCst) == subscriber.key {
            call(slot.entry());
        }
        self.readers.end_call(claim, span)
    }

    /// As [`call`](Self::call), for whoever is in `slot`. Does nothing if reader slot `hint`
    /// is taken.
    #[inline(always)]
    pub fn try_call(
        &self,
        slot: usize,
        hint: usize,
        span: Span,
        call: impl FnOnce(Entry),
    ) -> Option<Claim> {
        let claim = self.readers.try_enter(hint, Some(slot), span)?;
        let slot = &self.slots[slot % HANDLERS];
        if slot.key.load(SeqCst) as u32 != 0 {
            call(slot.entry());
        }
        Some(self.readers.end_call(claim, span))
    }

    /// Takes the subscriber `id` out of service: no call to it starts after this.
    pub fn remove(&self, id: u32) -> Option<Removed> {
        let subscriber = self.find(id)?;
        let slot = &self.slots[subscriber.slot];
        if !slot.hold(subscriber.key) {
            return None;
        }
        self.stop_listening(subscriber.slot);
        Some(Removed(subscriber.slot))
    }

    /// The kinds that it had subscribed to.
    #[cfg(not(loom))]
    pub fn kinds_of(&self, removed: &Removed) -> u32 {
        self.slots[removed.0 % HANDLERS].kinds.load(Relaxed)
    }

    fn stop_listening(&self, index: usize) {
        for kind in bits(self.slots[index % HANDLERS].kinds.load(Relaxed).into()) {
            self.listeners[kind % KINDS].fetch_and(!(1 << index), SeqCst);
        }
    }

    /// Frees the slots that were being filled or emptied, in the child of a fork, where nobody will
    /// finish that. What they held may be half written, so it is not disposed of.
    #[cfg(not(loom))]
    pub fn free_held_slots(&self) {
        for (index, slot) in self.slots.iter().enumerate() {
            if slot.key.load(Relaxed) == HELD {
                self.stop_listening(index);
                slot.key.store(FREE, Release);
            }
        }
    }

    /// Frees the slot and hands back what it held, unless a call is still under way.
    pub fn empty(&self, removed: Removed) -> Result<Entry, Removed> {
        if self.readers.is_calling(removed.0) {
            return Err(removed);
        }
        let slot = &self.slots[removed.0 % HANDLERS];
        debug_assert_eq!(slot.key.load(Relaxed), HELD);
        let entry = slot.entry();
        slot.key.store(FREE, Release);
        Ok(entry)
    }

    /// Leaves the slot to a later [`sweep`](Self::sweep), for a thread that cannot wait.
    pub fn retire(&self, removed: Removed) {
        self.slots[removed.0 % HANDLERS].key.store(RETIRED, Release);
    }

    /// Empties each retired slot whose calls have ended, and passes `dispose` what it held.
    /// `in_use` has a bit for each slot that the caller knows to be in a call.
    pub fn sweep(&self, in_use: u64, mut dispose: impl FnMut(Entry)) {
        let others = (0..HANDLERS).filter(|&index| in_use >> index & 1 == 0);
        for index in others.filter(|&index| self.slots[index].hold(RETIRED)) {
            match self.empty(Removed(index)) {
                Ok(entry) => dispose(entry),
                Err(removed) => self.retire(removed),
            }
        }
    }
}

impl Slot {
    fn hold(&self, key: u64) -> bool {
        // Reading first keeps a failed attempt from taking the line away from callers.
        self.key.load(Relaxed) == key
            && (self.key.compare_exchange(key, HELD, SeqCst, Relaxed)).is_ok()
    }

    #[inline]
    fn entry(&self) -> Entry {
        Entry {
            kinds: self.kinds.load(Relaxed),
            handler: self.handler.load(Relaxed),
            argument: self.argument.load(Relaxed),
            destructor: self.destructor.load(Relaxed),
        }
    }
}

impl Removed {
    /// Whether its bit is set in `slots`.
    #[cfg(not(loom))]
    pub fn is_among(&self, slots: u64) -> bool {
        slots >> self.0 & 1 != 0
    }
}

impl Subscriber {
    #[inline]
    pub fn id(self) -> u32 {
        self.key as u32
    }

    /// Whether its priority is below zero.
    #[inline]
    pub fn is_early(self) -> bool {
        self.key >> 63 == 0
    }
}

/// The number of each bit that is set.
#[inline]
fn bits(mut word: u64) -> impl Iterator<Item = usize> {
    core::iter::from_fn(move || {
        let bit = (word != 0).then(|| word.trailing_zeros() as usize)?;
        word &= word - 1;
        Some(bit)
    })
}
