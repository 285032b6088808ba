//! A thread's cache, and the gate at its head that the fast paths must pass.

use core::cell::Cell;
use core::ptr::NonNull;
use core::sync::atomic::{AtomicU32, AtomicUsize, Ordering::Relaxed};

use super::Bin;
use crate::slab::SizeClass;
use crate::slab::class::SMALL_LIMIT;

/// A page-map tag holds a small class's index times this, which makes it an offset to the bin.
pub(crate) const TAG_STRIDE: usize = size_of::<Bin>() / 8;

/// Classes of up to two cache lines have an outbound bin.
const OUTBOUND: usize = SizeClass::small(128).index() + 1;

/// The two numbers that the fast paths compare with anyway. Closing the gate changes them so that
/// every comparison fails, which diverts a thread at no cost to those that are not diverted.
#[repr(C)]
pub(crate) struct Gate {
    /// Smaller sizes may take the fast path.
    limit: AtomicUsize,
    /// A tag that differs from this by a small class alone is of the thread's own arena.
    key: AtomicU32,
}

/// The gate of threads that have no cache.
pub(super) static CLOSED: Gate = Gate::closed();

impl Gate {
    const NO_KEY: u32 = 1 << 16;

    const fn closed() -> Self {
        Self {
            limit: AtomicUsize::new(0),
            key: AtomicU32::new(Self::NO_KEY),
        }
    }

    /// `tag` with the key taken out.
    #[inline(always)]
    fn unlock(&self, tag: u16) -> usize {
        let mut rest = usize::from(tag);
        // The compiler will not fold an atomic load into the `xor`.
        #[cfg(target_arch = "x86_64")]
        // SAFETY: this is a relaxed load of `key`.
        unsafe {
            core::arch::asm!(
                "xor {rest:e}, dword ptr [{gate} + {key}]",
                rest = inout(reg) rest,
                gate = in(reg) self,
                key = const core::mem::offset_of!(Self, key),
                options(readonly, nostack),
            );
        }
        #[cfg(not(target_arch = "x86_64"))]
        {
            rest ^= self.key.load(Relaxed) as usize;
        }
        rest
    }

    /// Opens the gate with `key`, or closes it.
    pub(super) fn set(&self, key: Option<u16>) {
        let limit = if key.is_some() { SMALL_LIMIT + 1 } else { 0 };
        self.limit.store(limit, Relaxed);
        self.key.store(key.map_or(Self::NO_KEY, u32::from), Relaxed);
    }
}

/// The address of a [`Gate`]: [`CLOSED`], or the head of the calling thread's [`Cache`].
#[derive(Clone, Copy)]
#[repr(transparent)]
pub(crate) struct Door(pub(super) NonNull<Gate>);

impl Door {
    #[inline(always)]
    fn gate(self) -> &'static Gate {
        // SAFETY: the invariant of `Door`.
        unsafe { self.0.as_ref() }
    }

    /// The cache, if the gate is open.
    #[inline(always)]
    pub(crate) fn open(self) -> Option<&'static Cache> {
        // SAFETY: only the gate of a cache is ever open.
        (self.gate().limit.load(Relaxed) != 0).then(|| unsafe { self.0.cast().as_ref() })
    }

    /// The bin for blocks of `size`, if that is small and the gate is open.
    #[inline(always)]
    pub(crate) fn bin_for_size(self, size: usize) -> Option<&'static Bin> {
        // SAFETY: a limit above 0 is that of a cache, and admits small sizes only.
        (size < self.gate().limit.load(Relaxed))
            .then(|| unsafe { self.bin_at(size.wrapping_add(15) / 16 * size_of::<Bin>()) })
    }

    /// The bin for blocks with `tag`, if they are small ones of the thread's own arena and the
    /// gate is open.
    #[inline(always)]
    pub(crate) fn bin_for_tag(self, tag: u16) -> Option<&'static Bin> {
        let class = self.gate().unlock(tag);
        // SAFETY: only a cache has a key that a tag can match, and what is left of the tag is then
        // a small class's index times `TAG_STRIDE`.
        (class < SizeClass::SMALL_END * TAG_STRIDE).then(|| unsafe { self.bin_at(class * 8) })
    }

    /// # Safety
    /// This is the door of a cache, and `offset` is that of one of its bins from the first.
    #[inline(always)]
    unsafe fn bin_at(self, offset: usize) -> &'static Bin {
        let offset = core::mem::offset_of!(Cache, bins) + offset;
        // SAFETY: the caller's promise.
        unsafe { self.0.byte_add(offset).cast().as_ref() }
    }
}

/// The blocks that one thread keeps at hand. Other threads touch only the gate, the registry's
/// links and the lengths of the bins.
#[repr(C, align(64))]
pub(crate) struct Cache {
    pub(super) gate: Gate,
    /// The index of the arena that the thread allocates from.
    pub(crate) arena: Cell<u8>,
    /// Counts down visits to the slow path, between looks at the clock.
    pub(crate) until_clock: Cell<u8>,
    /// What the gate opens with. The registry's lock guards this and the next two.
    pub(super) key: Cell<u16>,
    pub(super) next: Cell<Option<NonNull<Cache>>>,
    pub(super) thread: Cell<usize>,
    /// How many more bytes of middle blocks the bins may take in.
    pub(crate) middle_room: Cell<isize>,
    /// Bytes by which small bins have grown past their usual capacity.
    pub(crate) stretch: Cell<usize>,
    /// When the bins are next looked over, in milliseconds.
    pub(crate) next_sweep: Cell<u64>,
    bins: [Bin; SizeClass::END],
    /// Tiny blocks of other arenas, on their way back. Reusing them here would leave two threads
    /// writing to the same cache lines. Larger ones share few lines, and are reused like any other.
    outbound: [Bin; OUTBOUND],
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
            (0..OUTBOUND).for_each(|index| (&raw mut (*cache).outbound[index]).write(Bin::new()));
            place.as_ref()
        }
    }

    #[inline(always)]
    pub(crate) fn bin(&self, class: SizeClass) -> &Bin {
        &self.bins[class.index()]
    }

    /// As [`Door::bin_for_tag`], whether or not the gate is open. Only for the cache's thread.
    #[inline(always)]
    pub(crate) fn bin_for_tag(&self, tag: u16) -> Option<&Bin> {
        let class = usize::from(tag ^ self.key.get()) / TAG_STRIDE;
        self.bins[..SizeClass::SMALL_END].get(class)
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
        class.index() < OUTBOUND
    }

    /// The bin for another arena's block of `class`.
    #[inline(always)]
    pub(crate) fn bin_for_stranger(&self, class: SizeClass) -> &Bin {
        let outbound = &self.outbound[class.index().min(OUTBOUND - 1)];
        core::hint::select_unpredictable(Self::returns_strangers(class), outbound, self.bin(class))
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
