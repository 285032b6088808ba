//! A cache bin: one thread's stack of free blocks of one class.
//!
//! ```text
//!   storage   | room ...  | newest | ... | oldest | null |
//!                           ^ top                   ^ end
//! ```
//!
//! *Credit* is how many pushes are left before the slow path; a pop earns none back. It never exceeds
//! the room, so the one test that guards against overflow also brings a busy thread to the slow path
//! now and then, where the heap runs its cache GC and decay. To bring it there sooner, some of the
//! credit can be *withheld*.
//!
//! Another thread can empty the bin while its own thread sleeps; see [`claim`](super::claim).

use core::cell::Cell;
use core::mem::{MaybeUninit, offset_of};
use core::ptr::{self, NonNull};
use core::slice;
use core::sync::atomic::AtomicPtr;
use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use super::sizing::Sizing;
use crate::os::c_library::bytes;
use crate::slab::Block;
use crate::sync::{atomic, light_fence};

type Slot = Option<Block>;

/// The `end` of every bin that has no storage.
static NOTHING: AtomicPtr<u8> = AtomicPtr::new(ptr::null_mut());

/// All the credit that a cache's bins were ever given. Less what they have left, that is how many blocks
/// were pushed, so frees are counted at no cost to `free`.
#[repr(transparent)]
pub(crate) struct Grants(Cell<u64>);

impl Grants {
    #[inline(always)]
    pub(crate) fn add(&self, count: usize) {
        self.0.set(self.0.get().wrapping_add(count as u64));
    }

    pub(super) fn get(&self) -> u64 {
        self.0.get()
    }
}

/// `top` and `end` are atomic so that other threads may count its blocks.
#[repr(C, align(32))]
pub(crate) struct CacheBin {
    top: atomic::AtomicPtr<Slot>,
    credit: Cell<i32>,
    capacity: Cell<u16>,
    withheld: Cell<u16>,
    end: AtomicPtr<Slot>,
    pub(crate) sizing: Sizing,
}

impl CacheBin {
    /// Where its counters are, for the directory.
    pub(crate) const TOP_AND_END_OFFSETS: [usize; 2] =
        [offset_of!(Self, top), offset_of!(Self, end)];
    pub(crate) const CREDIT_OFFSET: usize = offset_of!(Self, credit);
    pub(crate) const WITHHELD_OFFSET: usize = offset_of!(Self, withheld);

    pub(super) fn new() -> Self {
        Self {
            top: atomic::AtomicPtr::new(nothing()),
            credit: Cell::new(0),
            capacity: Cell::new(0),
            withheld: Cell::new(0),
            end: AtomicPtr::new(nothing()),
            sizing: Sizing::new(),
        }
    }

    #[inline(always)]
    pub(crate) fn pop(&self) -> Option<Block> {
        let top = self.top.load(Relaxed);
        // The top moves first. So a thread that is emptying the bin sees this pop, or this sees that.
        self.top.store(top.wrapping_add(1), Relaxed);
        light_fence();
        // SAFETY: `top` is at a block's slot, or at the closing null.
        let block = Block::new(unsafe { shared(top) }.load(Relaxed));
        if block.is_none() {
            self.top.store(top, Relaxed);
        }
        block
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
        // SAFETY: `top` is at a slot; and where there is credit, there is room before it.
        unsafe {
            if holds(top, block) {
                return false;
            }
            let credit = self.credit.get().wrapping_sub(1);
            self.credit.set(credit);
            if credit < 0 {
                return false;
            }
            debug_assert!(top > self.end.load(Relaxed).sub(self.capacity()));
            top.sub(1).write(Some(block));
            self.top.store(top.sub(1), Release);
        }
        true
    }

    /// True if `block` is the newest that the bin holds.
    #[inline(always)]
    pub(crate) fn has_on_top(&self, block: Block) -> bool {
        // SAFETY: `top` is at a slot.
        unsafe { holds(self.top.load(Relaxed), block) }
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
        self.capacity().saturating_sub(self.all_credit())
    }

    #[inline]
    pub(super) fn all_credit(&self) -> usize {
        self.credit.get().max(0) as usize + usize::from(self.withheld.get())
    }

    /// Allows as many pushes as there is room for.
    #[inline]
    pub(crate) fn renew_credit(&self, grants: &Grants) {
        let room = self.capacity() - self.length();
        grants.add(room.wrapping_sub(self.all_credit()));
        self.credit.set(room as i32);
        self.withheld.set(0);
    }

    /// Leaves the bin `most` of its credit, and withholds the rest.
    #[inline]
    pub(crate) fn limit_credit(&self, most: u16) {
        let all = self.all_credit() as u16;
        self.credit.set(all.min(most).into());
        self.withheld.set(all.saturating_sub(most));
    }

    #[inline]
    pub(crate) fn has_credit_withheld(&self) -> bool {
        self.withheld.get() > 0
    }

    /// Adds `count` blocks, or as many as there is room for. The first is handed out first.
    ///
    /// # Safety
    /// `write` fills every slot with a free block of the bin's class, and does not use the bin.
    #[inline]
    pub(crate) unsafe fn fill(
        &self,
        grants: &Grants,
        count: usize,
        write: impl FnOnce(&mut [MaybeUninit<Block>]),
    ) {
        let count = count.min(self.capacity() - self.length());
        // SAFETY: that many slots before `top` are unused storage.
        unsafe {
            let top = self.top.load(Relaxed).sub(count);
            write(slice::from_raw_parts_mut(top.cast(), count));
            self.top.store(top, Relaxed);
        }
        self.renew_credit(grants);
    }

    /// Passes all but the newest `keep` blocks to `flush`, and forgets them.
    ///
    /// # Safety
    /// `flush` does not use the bin, and so calls nothing that may allocate.
    #[inline]
    pub(crate) unsafe fn flush_oldest(
        &self,
        grants: &Grants,
        keep: usize,
        flush: impl FnOnce(&mut [Block]),
    ) {
        let count = self.length().saturating_sub(keep);
        if count > 0 {
            let top = self.top.load(Relaxed);
            // SAFETY: the `keep + count` slots from `top` hold blocks.
            unsafe {
                flush(slice::from_raw_parts_mut(top.add(keep).cast(), count));
                bytes::copy(top, top.add(count), keep);
                self.top.store(top.add(count), Relaxed);
            }
        }
        self.renew_credit(grants);
    }

    /// Passes the newest `count` blocks to `flush`, and forgets them. Nothing has to move up.
    ///
    /// # Safety
    /// As for [`flush_oldest`](Self::flush_oldest).
    #[inline]
    pub(crate) unsafe fn flush_newest(
        &self,
        grants: &Grants,
        count: usize,
        flush: impl FnOnce(&mut [Block]),
    ) {
        let (count, top) = (count.min(self.length()), self.top.load(Relaxed));
        // SAFETY: that many slots from `top` hold blocks.
        unsafe {
            flush(slice::from_raw_parts_mut(top.cast(), count));
            self.top.store(top.add(count), Relaxed);
        }
        self.renew_credit(grants);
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
        grants: &Grants,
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
                bytes::copy_nonoverlapping(self.top.load(Relaxed), end.sub(length), length + 1);
            }
        }
        self.end.store(end, Relaxed);
        self.top.store(end.wrapping_sub(length), Relaxed);
        self.capacity.set(capacity as u16);
        self.renew_credit(grants);
        NonNull::new(old.cast()).filter(|_| old_capacity > 0)
    }

    /// The first step of emptying another thread's bin: hides its newest block from a pop that may be
    /// under way, by swapping it with the closing null.
    ///
    /// # Safety
    /// The cache is claimed, so that its thread does one more push or pop at most.
    pub(super) unsafe fn hide_top(&self) {
        let (top, end) = (self.top.load(Acquire), self.end.load(Relaxed));
        if top < end {
            // SAFETY: both are slots of the storage, and no pop reads the last while there are blocks.
            unsafe {
                end.write(top.read());
                shared(top).store(ptr::null_mut(), Relaxed);
            }
        }
    }

    /// The second step: passes the blocks to `flush`. If the newest may have been popped, or if the
    /// step is not `fenced` from the first, this only undoes that. The bin then needs [`Self::repair`].
    ///
    /// # Safety
    /// [`hide_top`](Self::hide_top) was the last call from this thread, and the claim still holds.
    pub(super) unsafe fn steal(&self, fenced: bool, flush: impl FnOnce(&mut [Block])) {
        let end = self.end.load(Relaxed);
        // SAFETY: `end` has a block only after `hide_top`, which left a null at or after the top.
        // The thread writes only before that null, and reads no further.
        unsafe {
            let Some(newest) = end.read() else {
                return;
            };
            let count = (1..)
                .take_while(|&back| end.sub(back).read().is_some())
                .count()
                + 1;
            let hidden = end.sub(count);
            match fenced && self.top.load(Acquire) <= hidden {
                true => flush(slice::from_raw_parts_mut(hidden.add(1).cast(), count)),
                false => shared(hidden).store(newest.as_ptr(), Relaxed),
            }
            end.write(None);
        }
    }

    /// Closes the hole that [`steal`](Self::steal) has left under the top. For the bin's own thread.
    pub(super) fn repair(&self) {
        let (top, end) = (self.top.load(Relaxed), self.end.load(Relaxed));
        // SAFETY: a null follows the blocks, at `end` or before it.
        unsafe {
            let count = (0..)
                .take_while(|&index| top.add(index).read().is_some())
                .count();
            bytes::copy(top, end.sub(count), count);
            self.top.store(end.sub(count), Relaxed);
        }
    }
}

/// # Safety
/// `slot` is a slot of a bin's storage, or the closing null of a bin that has none.
#[inline(always)]
unsafe fn shared<'a>(slot: *mut Slot) -> &'a AtomicPtr<u8> {
    // SAFETY: a slot is an aligned pointer.
    unsafe { AtomicPtr::from_ptr(slot.cast()) }
}

/// # Safety
/// As for [`shared`].
#[inline(always)]
unsafe fn holds(slot: *mut Slot, block: Block) -> bool {
    // The compiler spends an extra instruction on each atomic load.
    #[cfg(target_arch = "x86_64")]
    // SAFETY: this is a relaxed load of the slot.
    unsafe {
        core::arch::asm!(
            "cmp qword ptr [{slot}], {block}",
            "je {equal}",
            slot = in(reg) slot,
            block = in(reg) block.addr().get(),
            equal = label { return true },
            options(readonly, nostack),
        );
        false
    }
    #[cfg(not(target_arch = "x86_64"))]
    // SAFETY: it is a slot of a bin.
    unsafe {
        shared(slot).load(Relaxed) == block.as_ptr()
    }
}

fn nothing() -> *mut Slot {
    (&raw const NOTHING).cast_mut().cast()
}
