//! The real page map, over system calls that send no event.

#[path = "../../../allocator/src/heap/vm/density.rs"]
pub(crate) mod density;
#[path = "../../../allocator/src/heap/vm/page_map.rs"]
pub(crate) mod page_map;

pub(crate) mod pages {
    use std::cell::RefCell;

    use crate::heap::central::Arena;
    use crate::heap::central::prefault::UNIT;
    use crate::os::memory::{self, PageRange, page_size};
    pub(crate) use crate::os::memory::{populate, purge, remap, set_huge_pages};

    thread_local! {
        /// What this run of a model has mapped for arenas. All of loom's threads share it.
        static MAPPED: RefCell<Vec<PageRange>> = const { RefCell::new(Vec::new()) };
    }

    /// Unmaps the arenas of the last run. The page map's own pages stay.
    pub(crate) fn forget_last_run() {
        for range in MAPPED.take() {
            // SAFETY: the heap that had the range ended with its run.
            unsafe { memory::unmap(range) };
        }
    }

    pub(crate) fn map(hint: usize, bytes: usize) -> Option<PageRange> {
        let length = bytes.next_multiple_of(page_size());
        match hint != 0 || bytes == size_of::<Arena>() {
            true => map_aligned(length, UNIT, 0),
            false => memory::map(0, length),
        }
    }

    /// No two results touch, so each run has the same segments.
    pub(crate) fn map_aligned(length: usize, align: usize, _: usize) -> Option<PageRange> {
        let whole = memory::map(0, length + align)?;
        MAPPED.with_borrow_mut(|mapped| mapped.push(whole));
        let rest = whole.split_at(whole.address().wrapping_neg() % align).1;
        Some(rest.split_at(length).0)
    }

    pub(crate) unsafe fn unmap(_: PageRange) -> bool {
        true
    }

    pub(crate) unsafe fn discard(_: PageRange) -> bool {
        true
    }

    pub(crate) fn are_huge_pages_allowed() -> bool {
        false
    }

    #[derive(Clone, Copy)]
    pub(crate) enum Caller {
        Allocating,
        Freeing,
    }

    pub(crate) fn may_release(_: Caller) -> bool {
        true
    }

    pub(crate) fn announce_mapped(_: PageRange) {}

    pub(crate) fn announce_grown(_: PageRange) {}

    pub(crate) fn retry_discards() {}
}
