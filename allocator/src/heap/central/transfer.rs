//! A transfer cache: where other threads leave batches of an arena's blocks for its own threads.
//!
//! Passing a batch is one copy of pointers on each side, and touches neither blocks nor slabs.

use core::mem::MaybeUninit;
use core::ptr::NonNull;
use core::slice;

use crate::os::c_library::bytes;
use crate::slab::Block;

/// A stack of free blocks of one class. Zero bytes are one with no storage.
pub(crate) struct TransferCache {
    slots: Option<NonNull<Block>>,
    capacity: u32,
    length: u32,
}

// SAFETY: a transfer cache owns its storage and its blocks.
unsafe impl Send for TransferCache {}

impl TransferCache {
    pub(super) const LENGTH_OFFSET: usize = core::mem::offset_of!(Self, length);

    #[inline]
    pub(super) fn has_storage(&self) -> bool {
        self.slots.is_some()
    }

    /// # Safety
    /// `storage` has room for `capacity` pointers, and is this cache's until it is taken back.
    pub(super) unsafe fn set_storage(&mut self, storage: Block, capacity: u32) {
        debug_assert!(!self.has_storage());
        (self.slots, self.capacity) = (Some(storage.cast()), capacity);
    }

    /// Takes the storage back, if it holds no block.
    pub(super) fn take_storage(&mut self) -> Option<Block> {
        let storage = self.slots.take_if(|_| self.length == 0)?;
        self.capacity = 0;
        Some(storage.cast())
    }

    /// Keeps all of `blocks`, or none if they do not fit.
    #[inline]
    pub(super) fn put(&mut self, blocks: &[Block]) -> bool {
        let room = (self.capacity - self.length) as usize;
        let Some(slots) = self.slots.filter(|_| blocks.len() <= room) else {
            return false;
        };
        // SAFETY: the storage has that much room after its blocks.
        unsafe {
            let to = slots.as_ptr().add(self.length as usize);
            bytes::copy_nonoverlapping(blocks.as_ptr(), to, blocks.len());
        }
        self.length += blocks.len() as u32;
        true
    }

    /// Moves the newest blocks into `slots`, as many as fit, and returns those.
    #[inline]
    pub(super) fn take<'a>(&mut self, slots: &'a mut [MaybeUninit<Block>]) -> &'a mut [Block] {
        let count = slots.len().min(self.length as usize);
        let left = self.length as usize - count;
        let (from, to) = (self.blocks()[left..].as_ptr(), slots.as_mut_ptr().cast());
        self.length = left as u32;
        // SAFETY: both hold `count` slots, which the copy initialises, and the storage is not `slots`.
        unsafe {
            bytes::copy_nonoverlapping(from, to, count);
            slice::from_raw_parts_mut(to, count)
        }
    }

    #[inline]
    pub(crate) fn blocks(&self) -> &[Block] {
        let first = self.slots.unwrap_or(NonNull::dangling());
        // SAFETY: the first `length` slots hold blocks.
        unsafe { slice::from_raw_parts(first.as_ptr(), self.length as usize) }
    }
}
