//! Faulting fresh pages in ahead of use, where the heap is dense.
//!
//! Slabs and small chunks are written almost whole, so their pages will be needed; a large block
//! may stay mostly untouched. While an arena grows by the former, the pages just past its top are
//! faulted in with one call, and once it is large, as a huge page. How far ahead is a fixed share
//! of the arena, which bounds the cost in RSS.
//!
//! Huge pages are asked for only for the moment of that call. Otherwise the kernel would later
//! fill the holes that the heap has purged.

use core::sync::atomic::{AtomicBool, Ordering::Relaxed};

use crate::chunk::ChunkPool;
use crate::config::Key;
use crate::heap::vm::pages;
use crate::os::memory::{self, PageRange};

pub(crate) const HUGE_PAGE: usize = 2 << 20;
/// Segments start and end on multiples of this, which every slab and page divides.
pub(crate) const UNIT: usize = 64 << 10;

/// An arena's growth is looked at each time it has used this many fresh bytes.
const EVERY: usize = 128 << 10;
/// Larger chunks may have pages that are never touched.
const DENSE_CHUNK: usize = (8 << 10) + 16;
/// An arena that has this much in use prefaults, and with this much, by huge pages.
const PREFAULT_FROM: usize = 512 << 10;
const HUGE_FROM: usize = 24 << 20;

/// Set once the kernel, or a seccomp filter, has refused to fault pages in.
static REFUSED: AtomicBool = AtomicBool::new(false);

/// One arena's recent growth. Zero bytes are none.
pub(crate) struct Prefault {
    /// The arena's count of fresh bytes at the last [`plan`](Self::plan).
    fresh_before: usize,
    /// Bytes handed out since then, in blocks that are and are not dense.
    dense: usize,
    sparse: usize,
    /// Pages below this address have been faulted in.
    ready: usize,
}

/// Pages to fault in.
pub(crate) struct Plan {
    range: PageRange,
    /// The main segment up to the end of `range`, if a huge page is wanted.
    huge_within: Option<PageRange>,
}

impl Prefault {
    #[inline]
    pub(super) fn note_slab(&mut self, bytes: usize) {
        self.dense = self.dense.wrapping_add(bytes);
    }

    #[inline]
    pub(crate) fn note_chunk(&mut self, bytes: usize) {
        match bytes {
            ..=DENSE_CHUNK => self.dense = self.dense.wrapping_add(bytes),
            _ => self.sparse = self.sparse.wrapping_add(bytes),
        }
    }

    pub(crate) fn note_purge(&mut self) {
        self.ready = 0;
    }

    #[inline]
    pub(super) fn is_due(&self, chunks: &ChunkPool) -> bool {
        chunks.totals().fresh - self.fresh_before >= EVERY
    }

    /// Says which pages to fault in now.
    pub(crate) fn plan(&mut self, chunks: &ChunkPool) -> Option<Plan> {
        let (is_dense, occupied) = (self.sparse <= self.dense, chunks.occupied());
        (self.fresh_before, self.dense, self.sparse) = (chunks.totals().fresh, 0, 0);
        if !is_allowed() || REFUSED.load(Relaxed) || !is_dense || occupied < PREFAULT_FROM {
            return None;
        }
        let (main, top) = (chunks.segments().next()?, chunks.top_span());
        let start = self.ready.max(top.start.next_multiple_of(UNIT));
        // Free chunks elsewhere are used before the top is.
        let has_holes = chunks.totals().free - top.length() > occupied / 8;
        if has_holes || start > top.start + EVERY + UNIT {
            return None;
        }
        let reach = (occupied / 16).clamp(2 * EVERY, HUGE_PAGE / 2);
        let huge = occupied >= HUGE_FROM;
        let end = match huge {
            true => (start + 1).next_multiple_of(HUGE_PAGE),
            false => (start + reach).next_multiple_of(UNIT),
        };
        let within = main.split_at(end - main.address()).0;
        let range = within.split_at(start - main.address()).1;
        self.ready = self.ready.max(range.end());
        let huge_within = huge.then_some(within);
        (range.length > 0).then_some(Plan { range, huge_within })
    }
}

impl Plan {
    /// Faults the pages in. They stay zero, and other threads may use or unmap them meanwhile.
    pub(crate) fn run(self) {
        let huge = (self.huge_within).filter(|_| set_huge_pages(self.range, true));
        let result = pages::advise(self.range, memory::populate);
        if let Err(libc::EINVAL | libc::EPERM | libc::ENOSYS) = result {
            REFUSED.store(true, Relaxed);
        }
        if let Some(within) = huge {
            // The whole segment at once, so that it stays one mapping in the kernel's count.
            set_huge_pages(within, false);
        }
    }
}

/// Whether `TAPMALLOC_HUGE_PAGES` allows huge pages and prefaulting.
pub(super) fn is_allowed() -> bool {
    Key::HugePages.get() != Some(0)
}

pub(super) fn set_huge_pages(range: PageRange, wanted: bool) -> bool {
    pages::advise(range, |range| memory::set_huge_pages(range, wanted))
}
