//! A depot: where other threads leave batches of an arena's blocks for its own threads.
//!
//! Passing a batch is one copy of pointers on each side, and touches neither blocks nor slabs.

use core::mem::MaybeUninit;
use core::ptr::{self, NonNull};

/// A stack of free blocks of one class. Zero bytes are a depot with no storage.
pub(crate) struct Depot {
    slots: Option<NonNull<NonNull<u8>>>,
    capacity: u32,
    length: u32,
}

// SAFETY: a depot owns its storage and its blocks.
unsafe impl Send for Depot {}

impl Depot {
    pub(crate) const fn new() -> Self {
        Self {
            slots: None,
            capacity: 0,
            length: 0,
        }
    }

    #[inline]
    pub(crate) fn length(&self) -> usize {
        self.length as usize
    }

    #[inline]
    pub(crate) fn has_storage(&self) -> bool {
        self.slots.is_some()
    }

    /// Gives a depot that has no storage some.
    ///
    /// # Safety
    /// `storage` has room for `capacity` pointers, and is the depot's until it is taken back.
    pub(crate) unsafe fn house(&mut self, storage: NonNull<u8>, capacity: u32) {
        (self.slots, self.capacity) = (Some(storage.cast()), capacity);
    }

    /// Takes the storage back, if the depot is empty.
    pub(crate) fn vacate(&mut self) -> Option<NonNull<u8>> {
        let storage = self.slots.take_if(|_| self.length == 0)?;
        self.capacity = 0;
        Some(storage.cast())
    }

    /// Keeps all of `blocks`, or none if they do not fit.
    #[inline]
    pub(crate) fn put(&mut self, blocks: &[NonNull<u8>]) -> bool {
        let room = (self.capacity - self.length) as usize;
        let Some(slots) = self.slots.filter(|_| blocks.len() <= room) else {
            return false;
        };
        // SAFETY: the storage has that much room after its blocks.
        unsafe {
            let end = slots.as_ptr().add(self.length());
            ptr::copy_nonoverlapping(blocks.as_ptr(), end, blocks.len());
        }
        self.length += blocks.len() as u32;
        true
    }

    /// Moves the newest blocks into `slots`, and returns how many there were.
    #[inline]
    pub(crate) fn take(&mut self, slots: &mut [MaybeUninit<NonNull<u8>>]) -> usize {
        let count = slots.len().min(self.length());
        self.length -= count as u32;
        if let Some(first) = self.slots {
            // SAFETY: these `count` slots held blocks until just now.
            unsafe {
                let taken = first.as_ptr().add(self.length());
                ptr::copy_nonoverlapping(taken, slots.as_mut_ptr().cast(), count);
            }
        }
        count
    }

    pub(crate) fn blocks(&self) -> &[NonNull<u8>] {
        let first = self.slots.unwrap_or(NonNull::dangling());
        // SAFETY: the first `length` slots hold blocks.
        unsafe { core::slice::from_raw_parts(first.as_ptr(), self.length()) }
    }
}
