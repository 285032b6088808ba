//! Every thread's cache, so that their gates can be worked together and their blocks counted.

use core::iter;
use core::ptr::NonNull;

use super::Cache;

const BUCKETS: usize = 128;

/// Caches hashed by the identity of their thread.
pub(crate) struct Registry {
    /// While set, every gate is closed.
    diverted: bool,
    buckets: [Option<NonNull<Cache>>; BUCKETS],
}

// SAFETY: through the registry, only those fields of a cache are used that its lock guards or
// that are atomic.
unsafe impl Send for Registry {}

impl Registry {
    pub(crate) const fn new() -> Self {
        Self {
            diverted: false,
            buckets: [None; BUCKETS],
        }
    }

    /// Lists `cache` as that of `thread`, until it is removed.
    pub(crate) fn insert(&mut self, cache: &'static Cache, thread: usize) {
        cache.thread.set(thread);
        let head = &mut self.buckets[bucket(thread)];
        cache.next.set(head.replace(NonNull::from(cache)));
    }

    pub(crate) fn remove(&mut self, cache: &Cache) {
        let (index, link) = (bucket(cache.thread.get()), Some(NonNull::from(cache)));
        match list(self.buckets[index]).find(|other| other.next.get() == link) {
            Some(before) => before.next.set(cache.next.get()),
            None if self.buckets[index] == link => self.buckets[index] = cache.next.get(),
            None => {}
        }
    }

    /// The cache listed for `thread`. If a thread that has none finds one, it is that of a dead
    /// thread which first allocated after the destructors of its keys had run.
    pub(crate) fn find(&self, thread: usize) -> Option<&'static Cache> {
        list(self.buckets[bucket(thread)]).find(|cache| cache.thread.get() == thread)
    }

    /// Forgets every cache but that of `thread`, in the child of a `fork`.
    pub(crate) fn keep_only(&mut self, thread: usize) {
        let kept = self.find(thread);
        self.buckets = [None; BUCKETS];
        kept.into_iter()
            .for_each(|cache| self.insert(cache, thread));
    }

    pub(crate) fn caches(&self) -> impl Iterator<Item = &'static Cache> {
        self.buckets.iter().flat_map(|&head| list(head))
    }

    /// Sets the arena of the calling thread's `cache`, and opens its gate unless threads are diverted.
    pub(crate) fn set_arena(&mut self, cache: &Cache, arena: u8) {
        let key = super::Sign::key(arena);
        cache.arena.set(arena);
        cache.key.set(key);
        cache.gate.set((!self.diverted).then_some(key));
    }

    /// Closes every gate, or opens them again.
    pub(crate) fn divert(&mut self, diverted: bool) {
        if core::mem::replace(&mut self.diverted, diverted) != diverted {
            for cache in self.caches() {
                cache.gate.set((!diverted).then_some(cache.key.get()));
            }
        }
    }
}

fn bucket(thread: usize) -> usize {
    thread.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> (usize::BITS - BUCKETS.ilog2())
}

fn list(head: Option<NonNull<Cache>>) -> impl Iterator<Item = &'static Cache> {
    // SAFETY: a cache stays valid while it is listed.
    let follow = |link: Option<NonNull<Cache>>| link.map(|cache| unsafe { cache.as_ref() });
    iter::successors(follow(head), move |cache| follow(cache.next.get()))
}
