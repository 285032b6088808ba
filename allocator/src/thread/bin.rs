//! A cache bin: one thread's stack of free blocks of one class.
//!
//! ```text
//!   storage   | room ...  | newest | ... | oldest | null |
//!                           ^ top                   ^ end
//! ```
//!
//! *Credit* is how many pushes are left before the slow path; a pop earns none back. It never exceeds
//! the room, so the one test that guards against overflow also brings a busy thread to the slow path
//! now and then, where the heap runs its cache GC and decay.

use core::cell::Cell;
use core::mem::MaybeUninit;
use core::ptr::{self, NonNull};
use core::slice;
use core::sync::atomic::{AtomicPtr, Ordering::Relaxed};

use super::sizing::Sizing;
use crate::slab::Block;

type Slot = Option<Block>;

/// The `end` of every bin that has no storage.
static NOTHING: usize = 0;

/// Only its thread changes a bin. `top` and `end` are atomic so that others may count its blocks.
#[repr(C, align(32))]
pub(crate) struct CacheBin {
    top: AtomicPtr<Slot>,
    credit: Cell<i32>,
    capacity: Cell<u16>,
    end: AtomicPtr<Slot>,
    pub(crate) sizing: Sizing,
}

impl CacheBin {
    pub(super) fn new() -> Self {
        Self {
            top: AtomicPtr::new(nothing()),
            credit: Cell::new(0),
            capacity: Cell::new(0),
            end: AtomicPtr::new(nothing()),
            sizing: Sizing::new(),
        }
    }

    #[inline(always)]
    pub(crate) fn pop(&self) -> Option<Block> {
        let top = self.top.load(Relaxed);
        // SAFETY: `top` is at a block's slot, which has another after it, or at the closing null.
        unsafe {
            let block = top.read()?;
            self.top.store(top.add(1), Relaxed);
            Some(block)
        }
    }

    /// Keeps `block`, unless credit has run out or it is the newest block here already, which the
    /// slow path then reports.
    ///
    /// # Safety
    /// `block` is of the bin's class, and is not used again if this returns true.
    #[inline(always)]
    #[must_use]
    pub(crate) unsafe fn push(&self, block: Block) -> bool {
        let top = self.top.load(Relaxed);
        // SAFETY: as in `pop`; and where there is credit, there is room before `top`.
        unsafe {
            if top.read() == Some(block) {
                return false;
            }
            let credit = self.credit.get().wrapping_sub(1);
            self.credit.set(credit);
            if credit < 0 {
                return false;
            }
            debug_assert!(self.length() < self.capacity());
            top.sub(1).write(Some(block));
            self.top.store(top.sub(1), Relaxed);
        }
        true
    }

    /// True if `block` is the newest that the bin holds.
    #[inline(always)]
    pub(crate) fn has_on_top(&self, block: Block) -> bool {
        // SAFETY: as in `pop`.
        unsafe { self.top.load(Relaxed).read() == Some(block) }
    }

    /// How many blocks it holds. From another thread, this is an estimate.
    #[inline]
    pub(crate) fn length(&self) -> usize {
        let bytes = (self.end.load(Relaxed).addr()).wrapping_sub(self.top.load(Relaxed).addr());
        Some(bytes / size_of::<Slot>())
            .filter(|&length| length <= Sizing::MOST)
            .unwrap_or(0)
    }

    #[inline]
    pub(crate) fn capacity(&self) -> usize {
        self.capacity.get().into()
    }

    /// How many blocks were pushed since credit was renewed, if the bin is empty now as it was then.
    #[inline]
    pub(crate) fn spent_credit(&self) -> usize {
        self.capacity()
            .saturating_sub(self.credit.get().max(0) as usize)
    }

    /// Allows as many pushes as there is room for.
    #[inline]
    pub(crate) fn renew_credit(&self) {
        self.credit.set((self.capacity() - self.length()) as i32);
    }

    /// Adds `count` blocks, or as many as there is room for. The first is handed out first.
    ///
    /// # Safety
    /// `write` fills every slot with a free block of the bin's class, and does not use the bin.
    #[inline]
    pub(crate) unsafe fn fill(&self, count: usize, write: impl FnOnce(&mut [MaybeUninit<Block>])) {
        let count = count.min(self.capacity() - self.length());
        // SAFETY: that many slots before `top` are unused storage.
        unsafe {
            let top = self.top.load(Relaxed).sub(count);
            write(slice::from_raw_parts_mut(top.cast(), count));
            self.top.store(top, Relaxed);
        }
        self.renew_credit();
    }

    /// Passes all but the newest `keep` blocks to `flush`, and forgets them.
    ///
    /// # Safety
    /// `flush` does not use the bin, and so calls nothing that may allocate.
    #[inline]
    pub(crate) unsafe fn flush_oldest(&self, keep: usize, flush: impl FnOnce(&mut [Block])) {
        let count = self.length().saturating_sub(keep);
        if count > 0 {
            let top = self.top.load(Relaxed);
            // SAFETY: the `keep + count` slots from `top` hold blocks.
            unsafe {
                flush(slice::from_raw_parts_mut(top.add(keep).cast(), count));
                ptr::copy(top, top.add(count), keep);
                self.top.store(top.add(count), Relaxed);
            }
        }
        self.renew_credit();
    }

    /// Passes the newest `count` blocks to `flush`, and forgets them. Nothing has to move up.
    ///
    /// # Safety
    /// As for [`flush_oldest`](Self::flush_oldest).
    #[inline]
    pub(crate) unsafe fn flush_newest(&self, count: usize, flush: impl FnOnce(&mut [Block])) {
        let (count, top) = (count.min(self.length()), self.top.load(Relaxed));
        // SAFETY: that many slots from `top` hold blocks.
        unsafe {
            flush(slice::from_raw_parts_mut(top.cast(), count));
            self.top.store(top.add(count), Relaxed);
        }
        self.renew_credit();
    }

    /// The blocks that it holds, newest first.
    pub(crate) fn blocks(&self) -> impl Iterator<Item = Block> {
        let held = (0..).take_while(|&index| index < self.length());
        // SAFETY: `length` slots from `top` are in the storage, and both are read anew each time.
        held.filter_map(|index| unsafe { self.top.load(Relaxed).add(index).read() })
    }

    /// The bytes of storage for `capacity` blocks.
    pub(crate) fn storage_for(capacity: usize) -> usize {
        (capacity + 1) * size_of::<Slot>()
    }

    /// Moves into `storage`, which has room for `capacity` blocks, or gives storage up. Returns
    /// what is left unused: the old storage, or the new if the blocks do not fit it.
    ///
    /// # Safety
    /// `storage` is the bin's from now on, and has [`storage_for`](Self::storage_for) that
    /// capacity, which is at most [`Sizing::MOST`]. Without storage, the capacity is 0.
    pub(crate) unsafe fn set_storage(
        &self,
        storage: Option<Block>,
        capacity: usize,
    ) -> Option<Block> {
        debug_assert!(capacity <= Sizing::MOST && storage.is_some() == (capacity > 0));
        let (length, old_capacity) = (self.length(), self.capacity());
        if length > capacity {
            return storage;
        }
        let old = self.end.load(Relaxed).wrapping_sub(old_capacity);
        let mut end = nothing();
        if let Some(storage) = storage {
            // SAFETY: the new storage has `capacity + 1` slots; the old ends with a null.
            unsafe {
                end = storage.cast::<Slot>().as_ptr().add(capacity);
                ptr::copy_nonoverlapping(self.top.load(Relaxed), end.sub(length), length + 1);
            }
        }
        self.end.store(end, Relaxed);
        self.top.store(end.wrapping_sub(length), Relaxed);
        self.capacity.set(capacity as u16);
        self.renew_credit();
        NonNull::new(old.cast()).filter(|_| old_capacity > 0)
    }
}

fn nothing() -> *mut Slot {
    (&raw const NOTHING).cast_mut().cast()
}
