//! A vector whose memory comes straight from the kernel.

use core::ops::{Deref, DerefMut};
use core::ptr::{self, NonNull};
use core::slice;

use tapmalloc_trace::Obstacle;

use crate::os::raw;

/// A multiple of every page size.
const FIRST_BYTES: usize = 64 << 10;

/// It maps nothing until the first push. Items are never dropped.
pub(super) struct List<T> {
    start: NonNull<T>,
    length: usize,
    bytes: usize,
}

impl<T> List<T> {
    pub(super) const fn new() -> Self {
        Self {
            start: NonNull::dangling(),
            length: 0,
            bytes: 0,
        }
    }

    #[inline(always)]
    pub(super) fn push(&mut self, item: T) -> Result<(), Obstacle> {
        if (self.length + 1) * size_of::<T>() > self.bytes {
            self.grow()?;
        }
        // SAFETY: the mapping has room for one more.
        unsafe { self.start.add(self.length).write(item) };
        self.length += 1;
        Ok(())
    }

    #[inline(always)]
    pub(super) fn pop(&mut self) -> Option<T> {
        self.length = self.length.checked_sub(1)?;
        // SAFETY: that item was written, and is no longer in the list.
        Some(unsafe { self.start.add(self.length).read() })
    }

    #[cold]
    fn grow(&mut self) -> Result<(), Obstacle> {
        let bytes = (2 * self.bytes).max(FIRST_BYTES);
        let start = if self.bytes == 0 {
            let flags = libc::MAP_PRIVATE | libc::MAP_ANONYMOUS | libc::MAP_NORESERVE;
            raw::map(bytes, flags, -1, 0).ok().map(NonNull::cast)
        } else {
            let (old, may_move) = (raw::pointer(self.start.as_ptr()), libc::MREMAP_MAYMOVE);
            // SAFETY: the mapping is this list's, and nothing borrows from it.
            let new = unsafe {
                raw::call(
                    libc::SYS_mremap,
                    [old, self.bytes, bytes, may_move as usize],
                )
            };
            NonNull::new(ptr::with_exposed_provenance_mut(new.unwrap_or(0)))
        };
        (self.start, self.bytes) = (start.ok_or(Obstacle::NoMemory)?, bytes);
        Ok(())
    }
}

impl<T> Deref for List<T> {
    type Target = [T];

    #[inline(always)]
    fn deref(&self) -> &[T] {
        // SAFETY: that many items were written.
        unsafe { slice::from_raw_parts(self.start.as_ptr(), self.length) }
    }
}

impl<T> DerefMut for List<T> {
    #[inline(always)]
    fn deref_mut(&mut self) -> &mut [T] {
        // SAFETY: that many items were written, and the list owns them.
        unsafe { slice::from_raw_parts_mut(self.start.as_ptr(), self.length) }
    }
}

impl<T> Drop for List<T> {
    fn drop(&mut self) {
        if self.bytes != 0 {
            // SAFETY: the mapping is this list's, and nothing borrows from it.
            unsafe { raw::unmap(self.start.addr().get(), self.bytes) };
        }
    }
}
