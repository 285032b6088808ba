//! Faulting fresh pages in ahead of use, where the heap is dense.
//!
//! One call that faults in many pages costs half of what their faults do, and a huge page far less. So
//! when an allocation is about to run into clean memory, the next stretch of that is faulted in first,
//! and counts as dirty from then on.
//!
//! Slabs and small chunks are written almost whole, but a large block may stay mostly untouched. So
//! large blocks are prefaulted only while a look at the last few shows them written. Otherwise what
//! they take of an arena's growth counts against prefaulting for the small ones.
//!
//! Huge pages are asked for only for the moment of the call. Otherwise the kernel would later
//! fill the holes that the heap has purged. Where it has no such call, the advice stays until a purge.

use core::mem;
use core::sync::atomic::{AtomicBool, Ordering::Relaxed};

use crate::chunk::{Allocation, Chunk, ChunkPool, Fit, Span};
use crate::heap::vm::pages;
use crate::os::memory::PageRange;

pub(crate) const HUGE_PAGE: usize = 2 << 20;
/// Segments start and end on multiples of this, which every slab and page divides.
pub(crate) const UNIT: usize = 64 << 10;

/// An arena's growth is looked at each time it has used this many fresh bytes.
const EVERY: usize = 128 << 10;
/// Small pages are faulted in by a sixteenth of what the arena has in use, within these bounds.
const LEAST_STEP: usize = 128 << 10;
const GREATEST_STEP: usize = 256 << 10;
/// Larger blocks may have pages that are never touched.
pub(crate) const DENSE_BLOCK: usize = (8 << 10) + 16;
/// Blocks from this size on are never prefaulted; see [`huge_pages`](super::huge_pages).
pub(super) const TOO_LARGE: usize = 4 << 20;
/// An arena that has this much in use prefaults, and with this much, by huge pages.
const PREFAULT_FROM: usize = 512 << 10;
const HUGE_FROM: usize = 12 << 20;
/// The same for an arena that has most of the process's memory, of which there is only one.
const MAIN_HUGE_FROM: usize = 4 << 20;
/// How far back the balance between small and large blocks remembers, in bytes of growth.
const MEMORY: isize = 4 << 20;
/// So many large blocks are looked at together, when they have taken this many bytes.
const WITNESSES: usize = 4;
const LOOK_EVERY: usize = 1 << 20;

/// Set once the kernel, or a seccomp filter, has refused to fault pages in.
static REFUSED: AtomicBool = AtomicBool::new(false);

/// One arena's recent growth. Zero bytes are none.
pub(crate) struct Prefault {
    /// The arena's count of fresh bytes at the last [`take_growth`](Self::take_growth).
    fresh_before: usize,
    /// Growth that went to small blocks, less what went to large ones that may be sparse.
    balance: isize,
    /// What is left of the last stretch that was faulted in.
    ahead: Span,
    /// The last large blocks that the arena grew by, oldest first.
    large: [Span; WITNESSES + 1],
    /// Their number and bytes since the last look.
    unseen: (usize, usize),
    /// What the last look showed.
    pub(crate) are_large_dense: bool,
    /// Whether the arena had most of the process's memory when it last grew.
    pub(crate) is_main: bool,
    /// Whether advice for huge pages has been left standing.
    is_advised: bool,
    /// Set while an allocation waits for `plan` to be run.
    is_waiting: bool,
    plan: Plan,
}

// SAFETY: a plan only names pages of the arena, which are tied to no thread.
unsafe impl Send for Prefault {}

/// Pages to fault in.
#[derive(Clone, Copy)]
pub(super) struct Plan {
    range: Option<PageRange>,
    is_huge: bool,
    /// False where the kernel refuses: the range then only gets the advice.
    populates: bool,
}

impl Prefault {
    /// Notes a chunk that was taken for blocks of `size`.
    #[inline(always)]
    pub(super) fn note_taken(&mut self, allocation: &Allocation, size: usize) {
        if size > DENSE_BLOCK {
            self.note_large(allocation.chunk(), allocation.dirty().length());
        } else if self.is_ahead(allocation.chunk().span().end) {
            self.ahead.start = allocation.chunk().span().end;
        }
    }

    /// Whether the byte before `end` was faulted in ahead, and has not been used yet.
    #[inline(always)]
    pub(crate) fn is_ahead(&self, end: usize) -> bool {
        self.ahead.start < end && end <= self.ahead.end
    }

    /// Notes that a large block has got `chunk`, of which `dirty` bytes were not fresh.
    #[inline]
    pub(crate) fn note_large(&mut self, chunk: Chunk, dirty: usize) {
        let span = chunk.span();
        let prefaulted = span.clip(self.ahead).length();
        let grown = span.length().saturating_sub(dirty) + prefaulted;
        if grown < DENSE_BLOCK / 2 {
            return;
        }
        if prefaulted > 0 {
            self.ahead.start = span.end;
        }
        if !self.are_large_dense || span.length() >= TOO_LARGE {
            self.balance =
                (self.balance - 2 * grown.cast_signed()).max(-MEMORY - grown.cast_signed());
        }
        if span.length() < TOO_LARGE {
            self.large.copy_within(1.., 0);
            self.large[WITNESSES] = chunk.block_span();
            self.unseen = (self.unseen.0 + 1, self.unseen.1 + grown);
        }
    }

    /// Whether advice for huge pages must be withdrawn, now that a purge begins.
    pub(crate) fn take_advice(&mut self) -> bool {
        mem::take(&mut self.is_advised)
    }

    #[inline]
    pub(super) fn is_due(&self, chunks: &ChunkPool) -> bool {
        chunks.totals().fresh - self.fresh_before >= EVERY
    }

    /// The fresh bytes that were handed out or faulted in since the last call.
    pub(crate) fn take_growth(&mut self, chunks: &ChunkPool) -> usize {
        let growth =
            chunks.totals().fresh - mem::replace(&mut self.fresh_before, chunks.totals().fresh);
        self.balance = (self.balance + growth.cast_signed()).clamp(-MEMORY, MEMORY);
        growth
    }

    /// Large blocks that the program has had time to write, if it is time to look at some.
    pub(crate) fn take_witnesses(&mut self) -> Option<[Span; WITNESSES]> {
        let (count, bytes) = self.unseen;
        let is_due = bytes >= LOOK_EVERY && (self.are_large_dense || count >= WITNESSES);
        if !is_due || !pages::are_huge_pages_allowed() {
            return None;
        }
        self.unseen = (0, 0);
        self.large.first_chunk().copied()
    }

    /// Gives `fit` back to be taken, for blocks of `size`, unless pages are to be faulted in first.
    /// Its arena has `occupied` bytes in use.
    pub(super) fn plan<'a>(
        &mut self,
        fit: Fit<'a>,
        size: usize,
        occupied: usize,
    ) -> Option<Fit<'a>> {
        let is_dense = match size {
            ..=DENSE_BLOCK => self.balance >= 0,
            _ => self.are_large_dense && size < TOO_LARGE,
        };
        let is_wanted = is_dense && occupied >= PREFAULT_FROM && pages::are_huge_pages_allowed();
        let Some(tail) = fit.clean_tail().filter(|_| is_wanted) else {
            return Some(fit);
        };
        let is_large = occupied
            >= if self.is_main {
                MAIN_HUGE_FROM
            } else {
                HUGE_FROM
            };
        let populates = !REFUSED.load(Relaxed);
        // A huge page must be clean as a whole, so small ones lead up to the next boundary.
        let boundary = fit.end().next_multiple_of(HUGE_PAGE);
        let is_huge = is_large && tail.start <= boundary - HUGE_PAGE && boundary <= tail.end;
        if !is_huge && !populates {
            return Some(fit);
        }
        let step = (occupied / 16).clamp(LEAST_STEP, GREATEST_STEP);
        let end = match is_huge {
            true => boundary,
            false => ((fit.end() + step) & !(UNIT - 1)).min(boundary),
        };
        self.ahead = Span::new(tail.start, end.min(tail.end));
        self.is_advised |= !populates;
        self.is_waiting = true;
        self.plan = Plan {
            range: fit.mark_dirty(end),
            is_huge,
            populates,
        };
        None
    }

    /// What [`plan`](Self::plan) has held an allocation back for.
    #[inline]
    pub(super) fn take_plan(&mut self) -> Option<Plan> {
        mem::take(&mut self.is_waiting).then_some(self.plan)
    }
}

impl Plan {
    pub(super) fn bytes(&self) -> usize {
        self.range.map_or(0, |range| range.length)
    }

    /// Faults the pages in. They stay zero, and other threads may use or unmap them meanwhile.
    pub(super) fn run(self) {
        let Some(range) = self.range else {
            return;
        };
        let is_advised = self.is_huge && pages::set_huge_pages(range, true);
        if self.populates {
            if let Err(libc::EINVAL | libc::EPERM | libc::ENOSYS) = pages::populate(range) {
                REFUSED.store(true, Relaxed);
            }
            if is_advised {
                pages::set_huge_pages(range, false);
            }
        }
    }
}
