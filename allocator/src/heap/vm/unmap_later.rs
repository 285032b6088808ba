//! Mappings that the heap is done with and the kernel refused to unmap, kept for another try.
//!
//! The kernel refuses when a hole would take the process past its limit on mappings. Each range is
//! listed through its own first bytes, and holds nothing that a subscriber has yet to hear of.

use core::ptr::NonNull;

use crate::os::memory::PageRange;
use crate::sync::Lock;

pub(crate) static LIST: Lock<List> = Lock::new(List(None));

pub(crate) struct List(Option<NonNull<(usize, List)>>);

// SAFETY: the list owns its ranges.
unsafe impl Send for List {}

impl List {
    /// # Safety
    /// The caller gives up `range`, which is writable and not empty.
    pub(super) unsafe fn push(&mut self, range: PageRange) {
        let rest = Self(self.0.replace(range.start.cast()));
        // SAFETY: the range is mapped, and a page holds an entry.
        unsafe { range.start.cast().write((range.length, rest)) };
    }

    pub(super) fn pop(&mut self) -> Option<PageRange> {
        let (start, length);
        // SAFETY: a listed range is mapped and starts with its entry.
        (start, (length, *self)) = self
            .0
            .map(|entry| (entry.cast(), unsafe { entry.read() }))?;
        Some(PageRange { start, length })
    }
}
