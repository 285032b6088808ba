//! Every thread's cache, so that all gates can be closed together and all cached blocks counted.

use core::iter;
use core::mem::offset_of;
use core::ptr::NonNull;
use core::sync::atomic::Ordering::Relaxed;

use super::cache::Cache;
use super::gate::{Guarding, Position};
use super::keyed_tag::KeyedTag;
use crate::slab::SizeClass;

const BUCKETS: usize = 128;

/// Caches hashed by the identity of their thread. It lends none out: most of a cache is for its
/// own thread alone.
pub(crate) struct Registry {
    gates: Position,
    /// See [`Guarding::lowest`].
    lowest_guarded: usize,
    /// Those of the caches that are gone.
    retired_frees: u64,
    buckets: [Option<NonNull<Cache>>; BUCKETS],
}

// SAFETY: through the registry, only those fields of a cache are used that its lock guards or
// that are atomic.
unsafe impl Send for Registry {}

impl Registry {
    /// Where its lists and its count are, for the directory.
    pub(crate) const LISTS_OFFSET: usize = offset_of!(Self, buckets);
    pub(crate) const LIST_COUNT: usize = BUCKETS;
    pub(crate) const RETIRED_FREES_OFFSET: usize = offset_of!(Self, retired_frees);

    pub(crate) const fn new() -> Self {
        Self {
            gates: Position::Open,
            lowest_guarded: 0,
            retired_frees: 0,
            buckets: [None; BUCKETS],
        }
    }

    /// Lists `cache` as that of `thread`.
    ///
    /// # Safety
    /// `cache` is not listed, and stays valid until it is removed.
    pub(crate) unsafe fn insert(&mut self, cache: &Cache, thread: usize) {
        cache.listing.thread.set(thread);
        let head = &mut self.buckets[bucket(thread)];
        cache.listing.next.set(head.replace(NonNull::from(cache)));
    }

    /// Takes the calling thread's `cache` off the list.
    pub(crate) fn remove(&mut self, cache: &Cache) {
        self.retired_frees = self.retired_frees.wrapping_add(cache.frees());
        let (index, link) = (
            bucket(cache.listing.thread.get()),
            Some(NonNull::from(cache)),
        );
        if self.buckets[index] == link {
            self.buckets[index] = cache.listing.next.get();
        } else if let Some(before) = self
            .list(index)
            .find(|other| other.listing.next.get() == link)
        {
            before.listing.next.set(cache.listing.next.get());
        }
    }

    /// The cache listed for `thread`. If a thread that has none finds one, it is that of a dead
    /// thread which first allocated after the destructors of its keys had run.
    pub(crate) fn find(&self, thread: usize) -> Option<NonNull<Cache>> {
        let mut caches = self.list(bucket(thread));
        (caches.find(|cache| cache.listing.thread.get() == thread)).map(NonNull::from)
    }

    /// Forgets every cache but that of `thread`, in the child of a `fork`.
    pub(crate) fn keep_only(&mut self, thread: usize) {
        let kept = self.find(thread);
        let others = self
            .caches()
            .filter(|cache| Some(NonNull::from(*cache)) != kept);
        self.retired_frees = (others.map(Cache::frees)).fold(self.retired_frees, u64::wrapping_add);
        self.buckets = [None; BUCKETS];
        if let Some(cache) = kept {
            // SAFETY: it was listed, so it stays valid until it is removed.
            unsafe { self.insert(cache.as_ref(), thread) };
        }
    }

    /// The class of each bin of each cache, and about how many blocks it holds.
    pub(crate) fn bin_lengths(&self) -> impl Iterator<Item = (SizeClass, usize)> {
        // A claimed cache has been emptied, and its bins have yet to learn of that.
        let unclaimed = self
            .caches()
            .filter(|cache| !cache.gate.is_claimed.load(Relaxed));
        let bins = unclaimed.flat_map(Cache::bins);
        bins.map(|(class, bin)| (class, bin.length()))
    }

    /// Sets the arena of the calling thread's `cache`, and its gate like all others.
    pub(crate) fn set_arena(&mut self, cache: &Cache, arena: u8) {
        cache.arena.set(arena);
        cache.key.set(KeyedTag::key(arena));
        self.update_gate(cache);
    }

    /// Sets every gate.
    pub(crate) fn set_gates(&mut self, position: Position) {
        if core::mem::replace(&mut self.gates, position) != position {
            self.caches().for_each(|cache| self.update_gate(cache));
        }
    }

    /// From now on, a block at `address` or above may be a guarded one, which must go to no cache bin.
    pub(crate) fn set_lowest_guarded(&mut self, address: usize) {
        self.lowest_guarded = address;
        self.caches().for_each(|cache| self.update_gate(cache));
    }

    /// Sends the allocations of the calling thread, which has `cache`, to the slow path, or ends that.
    pub(crate) fn set_detour(&mut self, cache: &Cache, is_on: bool) {
        cache.listing.is_on_detour.set(is_on);
        self.update_gate(cache);
    }

    pub(super) fn update_gate(&self, cache: &Cache) {
        let is_claimed = cache.gate.is_claimed.load(Relaxed);
        let position = if is_claimed {
            Position::Closed
        } else {
            self.gates
        };
        let guarding = Guarding {
            lowest: self.lowest_guarded,
            is_on_detour: cache.is_on_detour(),
        };
        // SAFETY: the gate heads a cache, whose key is always one of an arena.
        unsafe { cache.gate.set(position, cache.key.get(), guarding) }
    }

    pub(super) fn caches(&self) -> impl Iterator<Item = &Cache> {
        (0..BUCKETS).flat_map(|index| self.list(index))
    }

    fn list(&self, index: usize) -> impl Iterator<Item = &Cache> {
        // SAFETY: a cache stays valid while it is listed, and removing it needs `&mut self`.
        let follow = |link: Option<NonNull<Cache>>| link.map(|cache| unsafe { cache.as_ref() });
        let head = self.buckets.get(index).copied().flatten();
        iter::successors(follow(head), move |cache| follow(cache.listing.next.get()))
    }
}

fn bucket(thread: usize) -> usize {
    thread.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> (usize::BITS - BUCKETS.ilog2())
}
