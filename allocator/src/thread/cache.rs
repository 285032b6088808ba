//! A thread's cache: a bin for each class.

use core::cell::Cell;
use core::ptr::NonNull;

use super::Bin;
use super::gate::Gate;
use super::sign::{Sign, TINY_END};
use crate::slab::SizeClass;

/// The blocks that one thread keeps at hand. Other threads touch only the gate, the registry's
/// links and the lengths of the bins.
#[repr(C, align(64))]
pub(crate) struct Cache {
    pub(super) gate: Gate,
    /// The index of the arena that the thread allocates from.
    pub(crate) arena: Cell<u8>,
    /// Counts down visits to the slow path, between looks at the clock.
    pub(crate) until_clock: Cell<u8>,
    /// What the gate opens with. This and the next two change only under the registry's lock, and
    /// this only by the cache's own thread.
    pub(super) key: Cell<u16>,
    pub(super) next: Cell<Option<NonNull<Cache>>>,
    pub(super) thread: Cell<usize>,
    /// How many more bytes of middle blocks the bins may take in.
    pub(crate) middle_room: Cell<isize>,
    /// Bytes by which small bins have grown past their usual capacity.
    pub(crate) stretch: Cell<usize>,
    /// When the bins are next looked over, in milliseconds.
    pub(crate) next_sweep: Cell<u64>,
    pub(super) bins: [Bin; SizeClass::END],
    /// Tiny blocks of other arenas, on their way back.
    outbound: [Bin; TINY_END],
}

impl Cache {
    /// Makes an empty cache with a closed gate.
    ///
    /// # Safety
    /// `place` is the caller's to write, until the cache is given up.
    pub(crate) unsafe fn create(place: NonNull<Self>) -> &'static Self {
        let cache = place.as_ptr();
        // SAFETY: zeros are valid for every field, and the gate and bins are then written in full.
        // Doing it in place keeps kilobytes off a stack that may be small.
        unsafe {
            cache
                .cast::<u8>()
                .write_bytes(0, core::mem::offset_of!(Self, bins));
            (&raw mut (*cache).gate).write(Gate::closed());
            (0..SizeClass::END).for_each(|index| (&raw mut (*cache).bins[index]).write(Bin::new()));
            (0..TINY_END).for_each(|index| (&raw mut (*cache).outbound[index]).write(Bin::new()));
            place.as_ref()
        }
    }

    #[inline(always)]
    pub(crate) fn bin(&self, class: SizeClass) -> &Bin {
        &self.bins[class.index()]
    }

    /// The class of `bin`, and whether it is an outbound one.
    #[inline(always)]
    pub(crate) fn class_of(&self, bin: &Bin) -> Option<(SizeClass, bool)> {
        let offset = (core::ptr::from_ref(bin).addr()).wrapping_sub(self.bins.as_ptr().addr());
        let index = offset / size_of::<Bin>();
        let outbound = index.checked_sub(SizeClass::END);
        Some((
            SizeClass::from_index(outbound.unwrap_or(index))?,
            outbound.is_some(),
        ))
    }

    /// True if other arenas' blocks of `class` are sent back, and not reused.
    #[inline(always)]
    pub(crate) fn returns_strangers(class: SizeClass) -> bool {
        class.index() < TINY_END
    }

    /// The bin for another arena's block of a class that [goes back](Self::returns_strangers).
    #[inline(always)]
    pub(crate) fn outbound(&self, class: SizeClass) -> &Bin {
        &self.outbound[class.index().min(TINY_END - 1)]
    }

    /// The bin for a block of `class`, whose slab has `tag`.
    #[inline(always)]
    pub(crate) fn bin_for_slab(&self, class: SizeClass, tag: u16) -> &Bin {
        if Sign(usize::from(tag | self.key.get())).is_own() {
            return self.bin(class);
        }
        self.outbound(class)
    }

    /// Every bin, outbound ones too, with its class.
    pub(crate) fn bins(&self) -> impl Iterator<Item = (SizeClass, &Bin)> {
        let own = SizeClass::all().zip(self.bins.iter().skip(1));
        own.chain(SizeClass::all().zip(self.outbound.iter().skip(1)))
    }

    /// The bytes in all bins. From another thread, this is an estimate.
    pub(crate) fn bytes(&self) -> usize {
        (self.bins().map(|(class, bin)| bin.length() * class.size())).sum()
    }
}
