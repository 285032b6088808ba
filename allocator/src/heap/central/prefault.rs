//! Faulting fresh pages in ahead of use, where the heap is dense.
//!
//! Slabs and small chunks are written almost whole, so their pages will be needed; a large block
//! may stay mostly untouched. While an arena grows by the former, the pages just past its top are
//! faulted in with one call, and once it is large, as a huge page. How far ahead is a fixed share
//! of the arena, which bounds the cost in RSS.
//!
//! Huge pages are asked for only for the moment of that call. Otherwise the kernel would later
//! fill the holes that the heap has purged. Where it has no such call, the advice stays until a purge.

use core::mem;
use core::sync::atomic::{AtomicBool, Ordering::Relaxed};

use crate::chunk::ChunkPool;
use crate::heap::vm::pages;
use crate::os::memory::PageRange;

pub(crate) const HUGE_PAGE: usize = 2 << 20;
/// Segments start and end on multiples of this, which every slab and page divides.
pub(crate) const UNIT: usize = 64 << 10;

/// An arena's growth is looked at each time it has used this many fresh bytes.
const EVERY: usize = 128 << 10;
/// Larger blocks may have pages that are never touched.
const DENSE_BLOCK: usize = (8 << 10) + 16;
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
    /// Whether advice for huge pages has been left standing.
    is_advised: bool,
}

/// Pages to fault in.
pub(crate) struct Plan {
    range: PageRange,
    is_huge: bool,
    /// False where the kernel refuses: the range then only gets the advice.
    populates: bool,
}

impl Prefault {
    /// Notes that `bytes` are being handed out, in blocks of `size`.
    #[inline]
    pub(crate) fn note_blocks(&mut self, size: usize, bytes: usize) {
        match size {
            ..=DENSE_BLOCK => self.dense = self.dense.wrapping_add(bytes),
            _ => self.sparse = self.sparse.wrapping_add(bytes),
        }
    }

    /// Notes that a purge begins, for which the pages that were faulted in ahead count as dirty.
    /// Returns how many bytes those are, and whether advice for huge pages must be withdrawn first.
    pub(crate) fn begin_purge(&mut self, chunks: &mut ChunkPool) -> (usize, bool) {
        (
            chunks.mark_top_dirty(mem::take(&mut self.ready)),
            mem::take(&mut self.is_advised),
        )
    }

    /// The fresh bytes handed out since the last [`plan`](Self::plan).
    #[inline]
    pub(crate) fn growth(&self, chunks: &ChunkPool) -> usize {
        chunks.totals().fresh - self.fresh_before
    }

    #[inline]
    pub(super) fn is_due(&self, chunks: &ChunkPool) -> bool {
        self.growth(chunks) >= EVERY
    }

    /// Says which pages to fault in now.
    pub(crate) fn plan(&mut self, chunks: &ChunkPool) -> Option<Plan> {
        let (is_dense, occupied) = (self.sparse <= self.dense, chunks.occupied());
        (self.fresh_before, self.dense, self.sparse) = (chunks.totals().fresh, 0, 0);
        let (is_huge, populates) = (occupied >= HUGE_FROM, !REFUSED.load(Relaxed));
        let is_possible = pages::are_huge_pages_allowed() && (is_huge || populates);
        if !is_possible || !is_dense || occupied < PREFAULT_FROM {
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
        let end = match is_huge {
            true => (start + 1).next_multiple_of(HUGE_PAGE),
            false => (start + reach).next_multiple_of(UNIT),
        };
        let within = main.split_at(end - main.address()).0;
        let range = within.split_at(start - main.address()).1;
        self.ready = self.ready.max(range.end());
        self.is_advised |= !populates;
        (range.length > 0).then_some(Plan {
            range,
            is_huge,
            populates,
        })
    }
}

impl Plan {
    /// Faults the pages in. They stay zero, and other threads may use or unmap them meanwhile.
    pub(crate) fn run(self) {
        let is_advised = self.is_huge && pages::set_huge_pages(self.range, true);
        if self.populates {
            if let Err(libc::EINVAL | libc::EPERM | libc::ENOSYS) = pages::populate(self.range) {
                REFUSED.store(true, Relaxed);
            }
            if is_advised {
                pages::set_huge_pages(self.range, false);
            }
        }
    }
}
