//! Mappings that the heap is done with and the kernel refused to unmap, kept for another try.
//!
//! The kernel refuses when a hole would take the process past its limit on mappings. Each range is
//! listed through its own first bytes, and holds nothing that a subscriber has yet to hear of.

use core::ptr::{self, NonNull};
use core::sync::atomic::{AtomicPtr, Ordering::Relaxed};

use super::direct::LEDGER;
use super::tap;
use crate::os::memory::PageRange;

struct Entry {
    length: usize,
    next: *mut Entry,
}

/// Changed and followed only under [`LEDGER`], which orders the accesses and is held across `fork`.
static FIRST: AtomicPtr<Entry> = AtomicPtr::new(ptr::null_mut());

/// Unmaps `range`, now or later, without an event. True if it is gone now.
///
/// # Safety
/// The caller owns `range`, which is writable and not empty, and nothing uses it again.
pub(super) unsafe fn discard(range: PageRange) -> bool {
    // SAFETY: the caller's promise.
    if unsafe { tap::unmap_unused(range) } {
        return true;
    }
    let (entry, length) = (range.start.cast::<Entry>(), range.length);
    let _ledger = LEDGER.lock();
    let next = FIRST.swap(entry.as_ptr(), Relaxed);
    // SAFETY: the range is still mapped, and a page holds an entry.
    unsafe { entry.write(Entry { length, next }) };
    false
}

/// Unmaps what is listed, up to the first that the kernel still refuses.
pub(super) fn retry() {
    // SAFETY: a range that is off the list is the caller's.
    while take().is_some_and(|range| unsafe { discard(range) }) {}
}

fn take() -> Option<PageRange> {
    NonNull::new(FIRST.load(Relaxed))?;
    let _ledger = LEDGER.lock();
    let entry = NonNull::new(FIRST.load(Relaxed))?;
    // SAFETY: a listed range is mapped and starts with its entry.
    let Entry { length, next } = unsafe { entry.read() };
    FIRST.store(next, Relaxed);
    let start = entry.cast();
    Some(PageRange { start, length })
}
