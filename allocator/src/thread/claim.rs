//! Emptying the cache of a thread that is asleep, at no cost to its fast paths.
//!
//! The thread may wake at any moment, or have been preempted in the middle of a push or a pop. It
//! pays for no fence; the thread that *claims* its cache pays for two that act on every core.
//!
//! 1. The claimer marks the cache and closes its gate. After a fence, it looks whether the thread is
//!    on the slow path, and if so gives up. Otherwise the thread's next slow call will see the mark and
//!    wait, and until then it can finish at most one push or pop on each bin.
//! 2. The claimer hides the top block of each bin behind a null. A pop moves the top *before* it reads
//!    the block. So after a second fence, either the top has moved and the bin is left alone, or any pop
//!    will read the null and go to the slow path. A push only adds a block above the null.
//! 3. The claimer frees the blocks. The mark stays until the thread takes its cache back.

use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use super::cache::Cache;
use super::registry::Registry;
use crate::slab::{Block, SizeClass};
use crate::sync::{heavy_fence, light_fence};

/// The part of `visits` that counts the calls in progress.
const DEPTH: u32 = 0xff;
/// A cache that weighs less is not claimed.
const LEAST_WEIGHT: usize = 8 << 10;
/// Nor are any unless together they weigh this much: all of them, or else the idle ones.
const WORTH_FENCES: usize = 128 << 10;
const WORTH_FENCES_IF_IDLE: usize = 1 << 20;

impl Cache {
    /// The cache's own thread begins a call on the slow path. If this returns true, it must call
    /// [`Registry::take_back`] before it uses the cache.
    #[inline(always)]
    #[must_use]
    pub(crate) fn begin_visit(&self) -> bool {
        self.visits
            .store(self.visits.load(Relaxed).wrapping_add(1), Relaxed);
        light_fence();
        self.gate.is_claimed.load(Acquire)
    }

    /// # Safety
    /// This ends a [`begin_visit`](Self::begin_visit), after which only the fast paths use the cache.
    #[inline(always)]
    pub(crate) unsafe fn end_visit(&self) {
        debug_assert!(self.visits.load(Relaxed) & DEPTH != 0);
        self.visits
            .store(self.visits.load(Relaxed).wrapping_add(DEPTH), Release);
    }

    /// Whether it holds enough to be emptied once it is idle. Weighing it takes long, so this says no
    /// on all but one visit in sixteen.
    #[inline]
    pub(crate) fn is_seen_heavy(&self) -> bool {
        (self.visits.load(Relaxed) >> DEPTH.count_ones()).is_multiple_of(16)
            && self.claimable_weight() >= Some(WORTH_FENCES)
    }

    /// About how much RSS its blocks cost, if that is worth a claim. Even a small one may pin a page.
    fn claimable_weight(&self) -> Option<usize> {
        let weights = self
            .bins()
            .map(|(class, bin)| bin.length() * class.size().max(1024));
        (!self.gate.is_claimed.load(Relaxed))
            .then(|| weights.sum())
            .filter(|&it| it >= LEAST_WEIGHT)
    }
}

impl Registry {
    /// Whether the caches hold enough for [`empty_others`](Self::empty_others) to act once they are idle.
    pub(crate) fn is_worth_emptying(&self) -> bool {
        self.caches()
            .filter_map(Cache::claimable_weight)
            .sum::<usize>()
            >= WORTH_FENCES_IF_IDLE
    }

    /// Passes the blocks of the caches that are not on their slow path to `flush`. If `only_idle`, a
    /// cache is spared that has been there since the last call.
    ///
    /// # Safety
    /// The calling thread has no cache, or is in a visit to it. `flush` uses no cache.
    pub(crate) unsafe fn empty_others(
        &mut self,
        only_idle: bool,
        mut flush: impl FnMut(SizeClass, &mut [Block]),
    ) {
        let mut weight = 0;
        for cache in self.caches() {
            let visits = cache.visits.load(Relaxed);
            let is_idle = cache.listing.visits_seen.replace(visits) == visits;
            let is_wanted = visits & DEPTH == 0 && (is_idle || !only_idle);
            let claimable = is_wanted.then(|| cache.claimable_weight()).flatten();
            cache.listing.is_being_emptied.set(claimable.is_some());
            weight += claimable.unwrap_or(0);
        }
        if weight
            < if only_idle {
                WORTH_FENCES_IF_IDLE
            } else {
                WORTH_FENCES
            }
        {
            return;
        }
        let chosen = || {
            self.caches()
                .filter(|cache| cache.listing.is_being_emptied.get())
        };
        chosen().for_each(|cache| self.set_claimed(cache, true));
        // SAFETY: only this function asks for a fence, and `&mut self` keeps other threads out.
        let heavy_fence = || unsafe { heavy_fence() };
        let is_fenced = heavy_fence();
        for cache in chosen() {
            if is_fenced && cache.visits.load(Acquire) & DEPTH == 0 {
                // SAFETY: the cache is claimed, and its thread is on no slow path.
                cache.bins().for_each(|(_, bin)| unsafe { bin.hide_top() });
            } else {
                cache.listing.is_being_emptied.set(false);
                self.set_claimed(cache, false);
            }
        }
        let is_fenced = is_fenced && heavy_fence();
        for (class, bin) in chosen().flat_map(Cache::bins) {
            // SAFETY: the top was hidden above, and taking the cache back needs this registry.
            unsafe { bin.steal(is_fenced, |blocks| flush(class, blocks)) };
        }
    }

    /// Ends a claim on the calling thread's `cache`.
    pub(crate) fn take_back(&mut self, cache: &Cache) {
        if cache.gate.is_claimed.load(Relaxed) {
            cache.bins().for_each(|(_, bin)| bin.repair());
            // That has the room counted anew.
            cache.medium_room.set(0);
            self.set_claimed(cache, false);
        }
    }

    fn set_claimed(&self, cache: &Cache, is_claimed: bool) {
        cache.gate.is_claimed.store(is_claimed, Release);
        self.update_gate(cache);
    }
}
