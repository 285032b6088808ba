//! One mapped chunk of the trace. A record is written before its chunk counts it.

use core::ptr::NonNull;
use core::slice;
use core::sync::atomic::{AtomicU32, AtomicU64, Ordering::Release};

use tapmalloc_trace::ChunkHeader;

/// The chunk that a lane is filling. Zeros are none, which has no room.
///
/// Its methods touch the file's mapping, so the [`shield`](super::shield) must be up.
#[derive(Default)]
pub(super) struct Chunk {
    start: Option<NonNull<u8>>,
    length: usize,
    used: usize,
}

impl Chunk {
    /// # Safety
    /// The `length` bytes at `start` are an empty chunk with its header, mapped while this is used.
    pub(super) unsafe fn new(start: NonNull<u8>, length: usize) -> Self {
        Self {
            start: Some(start),
            length,
            used: 0,
        }
    }

    pub(super) fn is_some(&self) -> bool {
        self.start.is_some()
    }

    /// Lets `encode` put one record in the free space, and then counts it. False if it does not.
    #[inline(always)]
    pub(super) fn write(&mut self, encode: impl FnOnce(&mut [u8]) -> Option<usize>) -> bool {
        let Some(start) = self.start else {
            return false;
        };
        let offset = ChunkHeader::LENGTH + self.used;
        // SAFETY: the mapping is this chunk's alone, and `used` never passes its end.
        let free =
            unsafe { slice::from_raw_parts_mut(start.add(offset).as_ptr(), self.length - offset) };
        let Some(length) = encode(free) else {
            return false;
        };
        self.used += length;
        debug_assert!(ChunkHeader::LENGTH + self.used <= self.length);
        // SAFETY: the header has an aligned 32-bit word there.
        let used: &AtomicU32 = unsafe { start.add(ChunkHeader::USED_OFFSET).cast().as_ref() };
        used.store(self.used as u32, Release);
        true
    }

    /// Vouches for the records so far with a checksum.
    pub(super) fn seal(&mut self) {
        let Some(start) = self.start else { return };
        // SAFETY: the records lie within the mapping, and its header has an aligned word there.
        unsafe {
            let records = slice::from_raw_parts(start.add(ChunkHeader::LENGTH).as_ptr(), self.used);
            let seal: &AtomicU64 = start.add(ChunkHeader::SEAL_OFFSET).cast().as_ref();
            seal.store(ChunkHeader::seal_of(records), Release);
        }
    }
}
