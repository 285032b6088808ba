//! A thread's cache: a cache bin for each size class.

use core::cell::Cell;
use core::mem::offset_of;
use core::ptr::NonNull;

use super::bin::{CacheBin, Grants};
use super::clock::Clock;
use super::countdown::Countdown;
use super::free_run::FreeRun;
use super::gate::Gate;
use super::keyed_tag::{KeyedTag, STRIDE, TINY_END};
use crate::slab::SizeClass;
use crate::sync::atomic::{AtomicU32, Ordering::Relaxed};

static_assertions::const_assert_eq!(size_of::<CacheBin>(), STRIDE * 8);

/// The blocks that one thread keeps at hand. Other threads touch only the gate, the registry's
/// fields and the lengths of the bins, unless they have [claimed](super::claim) it.
#[repr(C, align(64))]
pub(crate) struct Cache {
    pub(super) gate: Gate,
    pub(super) arena: Cell<u8>,
    /// What the gate opens with. It changes only under the registry's lock, by the cache's own thread.
    pub(super) key: Cell<u16>,
    /// In its low byte, how many calls on the slow path the thread is in; above, how many it has made.
    pub(super) visits: AtomicU32,
    /// How many more bytes of medium blocks the bins may take in.
    pub(crate) medium_room: Cell<isize>,
    pub(crate) countdown: Countdown,
    /// By class. The first is for size 0, and stays empty.
    pub(super) bins: [CacheBin; SizeClass::END],
    /// Tiny blocks of other arenas, on their way back.
    remote_bins: [CacheBin; TINY_END],
    /// A block that is freed past the bins counts as one credit, given and spent.
    pub(crate) grants: Grants,
    /// The bytes of blocks that small bins have room for beyond their usual capacities.
    pub(crate) extra_capacity: Cell<usize>,
    /// While blocks are guarded, about how many allocations are left before the next detour.
    pub(crate) calls_to_detour: Cell<usize>,
    pub(crate) clock: Clock,
    pub(crate) run: FreeRun,
    pub(super) listing: Listing,
}

/// What the registry notes of a cache, under its lock.
pub(super) struct Listing {
    pub(super) next: Cell<Option<NonNull<Cache>>>,
    pub(super) thread: Cell<usize>,
    /// `visits` when another thread last looked.
    pub(super) visits_seen: Cell<u32>,
    pub(super) is_being_emptied: Cell<bool>,
    /// Only the cache's own thread changes it, and so may read it with no lock.
    pub(super) is_on_detour: Cell<bool>,
}

impl Cache {
    /// Where its counters are, for the directory.
    pub(crate) const NEXT_OFFSET: usize = offset_of!(Self, listing.next);
    pub(crate) const IS_CLAIMED_OFFSET: usize = offset_of!(Self, gate.is_claimed);
    pub(crate) const BINS_OFFSET: usize = offset_of!(Self, bins);
    pub(crate) const BIN_COUNT: usize = SizeClass::END + TINY_END;

    /// Makes an empty cache with a closed gate.
    ///
    /// # Safety
    /// `place` is the caller's to write.
    pub(crate) unsafe fn create(place: NonNull<Self>) {
        let cache = place.as_ptr();
        // SAFETY: zeros are valid for the fields that are not then written in full. Doing it in
        // place keeps kilobytes off a stack that may be small.
        unsafe {
            cache.cast::<u8>().write_bytes(0, size_of::<Self>());
            (&raw mut (*cache).gate).write(Gate::closed());
            (&raw mut (*cache).visits).write(AtomicU32::new(0));
            (*cache).gate.is_claimed.store(false, Relaxed);
            (&raw mut (*cache).key).write(Cell::new(KeyedTag::key(0)));
            (0..SizeClass::END).for_each(|i| (&raw mut (*cache).bins[i]).write(CacheBin::new()));
            (0..TINY_END).for_each(|i| (&raw mut (*cache).remote_bins[i]).write(CacheBin::new()));
        }
    }

    /// The index of the arena that the thread allocates from.
    #[inline(always)]
    pub(crate) fn arena(&self) -> u8 {
        self.arena.get()
    }

    /// Whether the thread's allocations must take the slow path, so that one can be guarded.
    #[inline(always)]
    pub(crate) fn is_on_detour(&self) -> bool {
        self.listing.is_on_detour.get()
    }

    #[inline(always)]
    pub(crate) fn bin(&self, class: SizeClass) -> &CacheBin {
        &self.bins[class.index()]
    }

    /// The class of `bin`, and whether it is a remote bin.
    #[inline(always)]
    pub(crate) fn class_of(&self, bin: &CacheBin) -> Option<(SizeClass, bool)> {
        let offset = (core::ptr::from_ref(bin).addr()).wrapping_sub(self.bins.as_ptr().addr());
        let index = offset / size_of::<CacheBin>();
        let remote = index.checked_sub(SizeClass::END);
        let class = SizeClass::from_index(remote.unwrap_or(index))?;
        Some((class, remote.is_some()))
    }

    /// True if `class` is tiny: other arenas' blocks of it are sent back, and not reused.
    #[inline(always)]
    pub(crate) fn is_tiny(class: SizeClass) -> bool {
        class.index() < TINY_END
    }

    /// The bin for another arena's block of a [tiny](Self::is_tiny) class.
    #[inline(always)]
    pub(crate) fn remote_bin(&self, class: SizeClass) -> &CacheBin {
        debug_assert!(Self::is_tiny(class));
        &self.remote_bins[class.index().min(TINY_END - 1)]
    }

    /// The bin for a block of `class`, whose slab has `tag`.
    #[inline(always)]
    pub(crate) fn bin_for_slab(&self, class: SizeClass, tag: u16) -> &CacheBin {
        if KeyedTag(usize::from(tag | self.key.get())).is_own() || !Self::is_tiny(class) {
            return self.bin(class);
        }
        self.remote_bin(class)
    }

    /// Every bin, remote ones too, with its class.
    pub(crate) fn bins(&self) -> impl Iterator<Item = (SizeClass, &CacheBin)> {
        let own = SizeClass::all().zip(self.bins.iter().skip(1));
        own.chain(SizeClass::all().zip(self.remote_bins.iter().skip(1)))
    }

    /// How many blocks its thread has freed.
    pub(crate) fn frees(&self) -> u64 {
        let left: usize = (self.bins.iter().chain(&self.remote_bins))
            .map(CacheBin::all_credit)
            .sum();
        self.grants.get().wrapping_sub(left as u64)
    }

    /// The bytes in all bins.
    pub(crate) fn bytes(&self) -> usize {
        (self.bins().map(|(class, bin)| bin.length() * class.size())).sum()
    }
}
