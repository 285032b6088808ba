//! A slab: an aligned chunk cut into blocks of one class, described from outside.
//!
//! ```text
//!   slab        | header | slack | block 0 | block 1 | block 2 | ... | block n-1 |
//!   descriptor  | links | start | free count | owner | state | bitmap 0 1 1 ... 0 |
//! ```
//!
//! Nothing is ever written into a free block. So a free does not wait for the block's cache line,
//! a write after free cannot derail the heap, and blocks are handed out in address order.

use core::cell::Cell;
use core::mem::{MaybeUninit, offset_of};
use core::ptr::NonNull;
use core::sync::atomic::{AtomicU16, Ordering::Relaxed};

use super::class::{Geometry, MOST_BLOCKS, SizeClass};

/// The start of a block of the heap.
pub(crate) type Block = NonNull<u8>;

/// Which of its class's queues a slab is in. Blocks are taken from them in this order.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(u8)]
pub(super) enum State {
    /// It has a few free blocks.
    Dense,
    /// It has so many that some of its pages may hold no block in use.
    Sparse,
    /// It is sparse, and those pages have been purged.
    Purged,
    /// In no queue: it has no free block.
    Full,
    /// In no queue: it is being purged, so it takes blocks back but hands out none.
    Lent,
}

/// Zero bytes describe no slab. All but `owner` is for the pool that has the slab.
#[repr(C)]
pub(crate) struct Descriptor {
    pub(super) next: Cell<Option<Slab>>,
    pub(super) previous: Cell<Option<Slab>>,
    /// Where the slab starts.
    pub(super) start: Cell<*mut u8>,
    /// How many bits of `bitmap` are set.
    pub(super) free: Cell<u16>,
    /// The class in its low byte and the pool in its high one, or 0. It stands still while any block is out.
    pub(super) owner: AtomicU16,
    pub(super) state: Cell<State>,
    /// Set while the slab has no chunk header, because it is in a [run](super::run) and not first.
    pub(super) is_joined: Cell<bool>,
    /// How many of its pages were purged, if no block was taken since.
    pub(super) purged_pages: Cell<u16>,
    /// A set bit is a free block.
    pub(super) bitmap: [Cell<u64>; MOST_BLOCKS / 64],
}

/// A descriptor that is never unmapped.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(transparent)]
pub(crate) struct Slab(NonNull<Descriptor>);

impl core::ops::Deref for Slab {
    type Target = Descriptor;

    #[inline(always)]
    fn deref(&self) -> &Descriptor {
        // SAFETY: a descriptor is never unmapped.
        unsafe { self.0.as_ref() }
    }
}

impl Slab {
    /// # Safety
    /// `descriptor` is valid, perhaps as zeros, for as long as any pool may use it.
    #[inline(always)]
    pub(crate) unsafe fn new(descriptor: NonNull<Descriptor>) -> Self {
        Self(descriptor)
    }

    /// Where the descriptor is.
    pub(crate) fn address(self) -> NonNull<u8> {
        self.0.cast()
    }
}

impl Descriptor {
    /// Where its counters are, for the directory.
    pub(crate) const FREE_OFFSET: usize = offset_of!(Self, free);
    pub(crate) const PURGED_PAGES_OFFSET: usize = offset_of!(Self, purged_pages);

    #[inline(always)]
    pub(crate) fn owner(&self) -> u16 {
        self.owner.load(Relaxed)
    }

    /// Where the slab starts, or last did.
    #[inline(always)]
    pub(crate) fn start(&self) -> *mut u8 {
        self.start.get()
    }

    /// The class of the slab, if this describes one.
    #[inline]
    pub(crate) fn class(&self) -> Option<SizeClass> {
        SizeClass::from_index(self.owner().to_le_bytes()[0].into())
    }

    /// Describes the slab at `start`, with every block free.
    pub(super) fn open(&self, start: NonNull<u8>, geometry: &Geometry, owner: u16) {
        self.start.set(start.as_ptr());
        self.free.set(geometry.capacity);
        self.owner.store(owner, Relaxed);
        self.state.set(State::Full);
        self.is_joined.set(false);
        self.purged_pages.set(0);
        let mut left = u32::from(geometry.capacity);
        for word in self.words(geometry) {
            word.set(!u64::MAX.unbounded_shl(left));
            left = left.saturating_sub(64);
        }
    }

    /// The part of the bitmap that a slab of this geometry uses.
    #[inline]
    pub(super) fn words(&self, geometry: &Geometry) -> impl Iterator<Item = &Cell<u64>> {
        let used = usize::from(geometry.capacity).div_ceil(64);
        self.bitmap.iter().take(used)
    }

    /// Moves the lowest free blocks into all of `slots`, in address order.
    ///
    /// # Safety
    /// The slab was opened with `geometry`, and has that many free blocks.
    #[inline]
    pub(super) unsafe fn take(&self, geometry: &Geometry, mut slots: &mut [MaybeUninit<Block>]) {
        debug_assert!(slots.len() <= self.free.get().into());
        let size = geometry.block as usize;
        self.free.set(self.free.get() - slots.len() as u16);
        let mut base = self.start().wrapping_add(geometry.first as usize);
        for word in &self.bitmap {
            let mut bits = word.get();
            // SAFETY: a set bit is a block of the slab.
            let block = |index: usize| unsafe { NonNull::new_unchecked(base.add(index * size)) };
            let lowest = bits.trailing_zeros() as usize;
            let mut taken = 0;
            if bits.wrapping_add(bits & bits.wrapping_neg()) & bits == 0 && bits != 0 {
                // One run of blocks, as in a new slab: the addresses need no search.
                taken = (64 - bits.leading_zeros() as usize - lowest).min(slots.len());
                let mut next = block(lowest);
                for slot in &mut slots[..taken] {
                    slot.write(next);
                    // SAFETY: at most this reaches the end of the slab.
                    next = unsafe { next.add(size) };
                }
                bits &= u64::MAX.unbounded_shl((lowest + taken) as u32);
            } else {
                while bits != 0 && taken < slots.len() {
                    slots[taken].write(block(bits.trailing_zeros() as usize));
                    bits &= bits - 1;
                    taken += 1;
                }
            }
            word.set(bits);
            slots = &mut slots[taken..];
            if slots.is_empty() {
                return;
            }
            base = base.wrapping_add(64 * size);
        }
    }

    /// Marks block `index` free, without counting it. False if it was free already.
    #[inline(always)]
    pub(super) fn mark_free(&self, index: usize) -> bool {
        let word = &self.bitmap[index / 64 % self.bitmap.len()];
        let (before, bit) = (word.get(), 1 << (index % 64));
        word.set(before | bit);
        before & bit == 0
    }

    /// True if no block that is out has a byte between these two offsets in the slab.
    pub(super) fn is_unused(&self, geometry: &Geometry, start: usize, end: usize) -> bool {
        let (first, size) = (geometry.first as usize, geometry.block as usize);
        let mut index = start.saturating_sub(first) / size.max(1);
        let end = end.saturating_sub(first).div_ceil(size.max(1));
        while index < end {
            let count = (64 - index % 64).min(end - index);
            let taken = !self.bitmap[index / 64 % self.bitmap.len()].get() >> (index % 64);
            if (taken.trailing_zeros() as usize) < count {
                return false;
            }
            index += count;
        }
        true
    }

    /// True if block `index` is in the slab's care.
    pub(crate) fn is_free(&self, index: usize) -> bool {
        self.bitmap[index / 64 % self.bitmap.len()].get() >> (index % 64) & 1 == 1
    }
}
