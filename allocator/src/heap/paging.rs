//! Faulting fresh pages in ahead of use, where the heap is dense.
//!
//! Slabs and small chunks are written almost whole, so their pages will be needed; a large block
//! may stay mostly untouched. While an arena grows by the former, the pages just past its top are
//! faulted in with one call, and once it is large, as a huge page. How far ahead is a fixed share
//! of the arena, which bounds the cost in RSS.
//!
//! Huge pages are asked for only for the moment of that call. Otherwise the kernel would later
//! fill the holes that the heap has given back.

use core::sync::atomic::{AtomicBool, Ordering::Relaxed};

use super::growth::UNIT;
use super::huge_pages::{self, HUGE_PAGE};
use super::tap;
use crate::arena::Arena;
use crate::os::memory::{self, PageRange};

/// An arena is reviewed each time it has used this many fresh bytes.
const REVIEW_EVERY: usize = 128 << 10;
/// Larger blocks may have pages that are never touched.
const DENSE_BLOCK: usize = 8 << 10;
/// An arena that has this much in use looks ahead, and with this much, by huge pages.
const AHEAD_FROM: usize = 512 << 10;
const HUGE_FROM: usize = 24 << 20;

/// Set once the kernel, or a seccomp filter, has refused to fault pages in.
static REFUSED: AtomicBool = AtomicBool::new(false);

/// One arena's recent growth.
pub(super) struct Paging {
    /// The arena's count of fresh bytes at the last review.
    reviewed: usize,
    /// Bytes handed out since then, in blocks that are and are not dense.
    dense: usize,
    sparse: usize,
    /// Pages below this address have been faulted in.
    ready: usize,
}

/// Pages to fault in.
pub(super) struct Ahead {
    range: PageRange,
    /// The arena's home up to the end of `range`, if a huge page is wanted.
    huge_within: Option<PageRange>,
}

impl Paging {
    pub(super) const fn new() -> Self {
        Self {
            reviewed: 0,
            dense: 0,
            sparse: 0,
            ready: 0,
        }
    }

    #[inline]
    pub(super) fn note_dense(&mut self, bytes: usize) {
        self.dense = self.dense.wrapping_add(bytes);
    }

    #[inline]
    pub(super) fn note_block(&mut self, bytes: usize) {
        if bytes <= DENSE_BLOCK {
            self.note_dense(bytes);
        } else {
            self.sparse = self.sparse.wrapping_add(bytes);
        }
    }

    /// Notes that pages were given back.
    pub(super) fn note_release(&mut self) {
        self.ready = 0;
    }

    #[inline]
    pub(super) fn is_review_due(&self, arena: &Arena) -> bool {
        arena.totals().fresh - self.reviewed >= REVIEW_EVERY
    }

    /// Says which pages to fault in now.
    pub(super) fn review(&mut self, arena: &Arena) -> Option<Ahead> {
        let is_dense = self.sparse <= self.dense;
        (self.reviewed, self.dense, self.sparse) = (arena.totals().fresh, 0, 0);
        let occupied = arena.totals().mapped - arena.totals().free;
        let allowed = huge_pages::are_allowed() && !REFUSED.load(Relaxed);
        if !allowed || !is_dense || occupied < AHEAD_FROM {
            return None;
        }
        let (home, top) = (arena.segments().next()?, arena.top_span());
        // Free chunks elsewhere are used before the top is.
        if arena.totals().free - top.length() > occupied / 8 {
            return None;
        }
        let start = self.ready.max(top.start.next_multiple_of(UNIT));
        if start > top.start + REVIEW_EVERY + UNIT {
            return None;
        }
        let reach = (occupied / 16).clamp(2 * REVIEW_EVERY, HUGE_PAGE / 2);
        let mut end = (start + reach).next_multiple_of(UNIT);
        let huge = occupied >= HUGE_FROM;
        if huge {
            end = (start + 1).next_multiple_of(HUGE_PAGE);
        }
        let within = home.split_at(end - home.address()).0;
        let range = within.split_at(start - home.address()).1;
        self.ready = self.ready.max(range.end());
        (range.length > 0).then_some(Ahead {
            range,
            huge_within: huge.then_some(within),
        })
    }
}

/// Faults the pages in. They stay zero, and other threads may use or unmap them meanwhile.
pub(super) fn prepare(ahead: Ahead) {
    let huge = (ahead.huge_within).filter(|_| huge_pages::set(ahead.range, true));
    if let Err(libc::EINVAL | libc::EPERM | libc::ENOSYS) = tap::hint(ahead.range, memory::populate)
    {
        REFUSED.store(true, Relaxed);
    }
    if let Some(within) = huge {
        // The whole home at once, so that it stays one mapping in the kernel's count.
        huge_pages::set(within, false);
    }
}
