//! Runs: giving back the unused pages inside sparse slabs.
//!
//! A survivor should pin one page. But its slab's chunk header pins a second, and the header of the
//! free chunk after it a third. So before they are purged, neighbouring sparse slabs and the free
//! *gaps* between them are joined into one chunk, a *run*, which needs only the first header:
//!
//! ```text
//!   before   |H  slab  x |H    free     |H x slab   |H  slab x  |      H: header   x: survivor
//!   after    |H  slab  x      gap          x slab       slab x  |
//! ```
//!
//! A run starts and ends with a slab, and lies within one aligned [`WINDOW`]. A lone slab is a run
//! too. It is cut again around a slab that empties, and at its gaps if the arena would otherwise
//! have to grow for a small chunk, or cannot grow.

use core::iter;
use core::ptr::NonNull;

use super::class::{GRANULE, SizeClass};
use super::descriptor::{Slab, State};
use super::pool::SlabPool;
use crate::chunk::{Chunk, ChunkPool, HEADER, Span};

pub(crate) const WINDOW: usize = 2 << 20;
/// No kernel has smaller pages.
const LEAST_PAGE: usize = 4096;

/// Finds the descriptor for the address of a granule.
pub(crate) type Describe = fn(usize) -> Option<Slab>;

/// A set of pages of one window.
pub(crate) struct Pages {
    start: usize,
    size: usize,
    bits: [u64; WINDOW / LEAST_PAGE / 64],
}

impl Pages {
    fn insert(&mut self, span: Span) {
        let index = |address| (address - self.start) / self.size.max(LEAST_PAGE);
        for page in index(span.start.next_multiple_of(self.size))..index(span.end) {
            self.bits[page / 64 % self.bits.len()] |= 1 << (page % 64);
        }
    }

    /// Each stretch of pages that are in the set.
    pub(crate) fn stretches(&self) -> impl Iterator<Item = Span> {
        let has = |page: usize| {
            self.bits
                .get(page / 64)
                .is_some_and(|bits| bits >> (page % 64) & 1 == 1)
        };
        let mut end = 0;
        iter::from_fn(move || {
            let start = (end..WINDOW / LEAST_PAGE).find(|&page| has(page))?;
            end = (start..).find(|&page| !has(page))?;
            Some(Span::new(
                self.start + start * self.size,
                self.start + end * self.size,
            ))
        })
    }
}

/// A run that is lent out to be purged. No block is taken from its slabs until it is restored.
pub(crate) struct LentRun {
    pub(crate) chunk: Chunk,
    /// Those with nothing in use, but for slabs that have had no more such since their last purge.
    pub(crate) pages: Pages,
    /// About how many bytes of those were resident.
    pub(crate) resident: usize,
}

/// The slabs that start within `span`, lowest first, each with its class and addresses.
pub(crate) fn slabs_in(
    span: Span,
    describe: Describe,
) -> impl Iterator<Item = (Slab, SizeClass, Span)> {
    let granules = (span.start..span.end & !(GRANULE - 1)).step_by(GRANULE);
    granules.filter_map(move |start| {
        let slab = describe(start)?;
        let class = slab.class()?;
        Some((
            slab,
            class,
            Span::new(start, start + class.geometry().bytes as usize),
        ))
    })
}

fn extent(chunk: Chunk) -> Span {
    Span::new(chunk.address(), chunk.address() + chunk.size())
}

impl Slab {
    /// The header of the run that this slab is in, and the end of the slab before it there.
    ///
    /// # Safety
    /// The slab is, or just was, in a pool that the caller has, and `describe` is that pool's.
    unsafe fn run(self, describe: Describe) -> (Chunk, Option<usize>) {
        let (mut start, mut is_joined, mut end_before) = (self.start(), self.is_joined.get(), None);
        while is_joined {
            debug_assert!(!start.addr().is_multiple_of(WINDOW));
            start = start.wrapping_sub(GRANULE);
            if let Some((slab, _, span)) =
                slabs_in(Span::new(start.addr(), start.addr() + GRANULE), describe).next()
            {
                is_joined = slab.is_joined.get();
                end_before.get_or_insert(span.end);
            }
        }
        // SAFETY: a slab that is not joined starts with the header of its run.
        (
            unsafe { Chunk::at(NonNull::new_unchecked(start)) },
            end_before,
        )
    }
}

impl SlabPool {
    /// Joins the oldest sparse slab of some class with its sparse neighbours, and lends the run out.
    ///
    /// # Safety
    /// `chunks` and `describe` are those of this pool's slabs. No other chunk has their role.
    pub(crate) unsafe fn lend_run(
        &mut self,
        chunks: &mut ChunkPool,
        describe: Describe,
        page_size: usize,
    ) -> Option<LentRun> {
        let oldest = self
            .classes
            .iter()
            .find_map(|it| it.by_state[State::Sparse as usize].head)?;
        // SAFETY: the slab is in this pool.
        let (chunk, _) = unsafe { oldest.run(describe) };
        let start = chunk.address() & !(WINDOW - 1);
        let is_sparse = |next: &Chunk| {
            let slab = describe(next.address()).filter(|_| next.role() == chunk.role());
            let is_near = next.address() < start + WINDOW;
            is_near
                && slab.is_some_and(|it| matches!(it.state.get(), State::Sparse | State::Purged))
        };
        // SAFETY: the run is a chunk in use of `chunks`, and takes in only slabs and clean gaps.
        unsafe {
            while let Some(next) = chunks.next_in_use(chunk).filter(is_sparse) {
                let gap = next.address() - (extent(chunk).end & !(GRANULE - 1));
                chunks.join(chunk, next);
                let slab = describe(next.address())?;
                slab.is_joined.set(true);
                self.purged_pages -= usize::from(slab.purged_pages.take());
                (self.slack_bytes, self.gap_bytes) = (self.slack_bytes + gap, self.gap_bytes + gap);
            }
        }
        let (size, bits) = (page_size, [0; _]);
        let (mut pages, mut resident, mut end) = (Pages { start, size, bits }, 0, chunk.address());
        for (slab, class, span) in slabs_in(extent(chunk), describe) {
            let is_unused = |page: &Span| {
                let has_header = page.start < chunk.address() + HEADER;
                let [start, end] = [page.start, page.end].map(|address| address - span.start);
                !has_header && slab.is_unused(class.geometry(), start, end)
            };
            let starts = (span.start.next_multiple_of(size)..span.end & !(size - 1)).step_by(size);
            let unused = starts
                .map(|start| Span::new(start, start + size))
                .filter(is_unused);
            let count = unused.clone().count();
            let before = usize::from(slab.purged_pages.replace(count as u16));
            self.purged_pages = self.purged_pages + count - before;
            let new = count.saturating_sub(before);
            if new > 0 || before == 0 {
                unused.for_each(|page| pages.insert(page));
                pages.insert(Span::new(end, span.start));
            }
            (resident, end) = (resident + new * size, span.end);
            self.classes[class.slab_index()].blocks -= usize::from(slab.free.get());
            self.set_state(class, slab, State::Lent);
        }
        Some(LentRun {
            chunk,
            pages,
            resident,
        })
    }

    /// Takes back a run from [`lend_run`](Self::lend_run). Each slab that has emptied meanwhile leaves
    /// the pool, and is passed to `retire`.
    ///
    /// # Safety
    /// `chunk` was lent by this pool, with this `describe`, and nothing purges it any more.
    pub(crate) unsafe fn restore_run(
        &mut self,
        chunk: Chunk,
        describe: Describe,
        mut retire: impl FnMut(&mut Self, Slab, SizeClass),
    ) {
        for (slab, class, _) in slabs_in(extent(chunk), describe) {
            debug_assert!(slab.state.get() == State::Lent);
            let (free, geometry) = (slab.free.get(), class.geometry());
            self.classes[class.slab_index()].blocks += usize::from(free);
            match free {
                0 => self.set_state(class, slab, State::Full),
                _ if free < geometry.sparse_from => self.set_state(class, slab, State::Dense),
                _ if free < geometry.capacity => self.set_state(class, slab, State::Purged),
                _ => {
                    self.remove(class, slab);
                    retire(self, slab, class);
                }
            }
        }
    }

    /// Frees the memory of `slab`, which has left the pool, with the gaps on either side of it.
    ///
    /// # Safety
    /// The slab was of `class`, and `chunks` and `describe` are those of this pool's slabs.
    #[inline]
    pub(crate) unsafe fn free_slab(
        &mut self,
        chunks: &mut ChunkPool,
        describe: Describe,
        slab: Slab,
        class: SizeClass,
    ) {
        let bytes = class.geometry().bytes as usize;
        // SAFETY: what is freed lies between the slabs that stay, and is cut off from them first.
        unsafe {
            let (mut chunk, end_before) = slab.run(describe);
            if let Some(end) = end_before {
                chunk = chunks.split(chunk, end);
            }
            if chunk.size() >= bytes + GRANULE {
                self.cut_off_rest(chunks, describe, chunk, bytes);
            }
            chunks.free(chunk);
        }
    }

    /// Makes the next slab in `chunk`, if there is one, the first of a run of its own. All but `used`
    /// bytes of what is left were gaps.
    ///
    /// # Safety
    /// `chunk` is the end of a run of this pool that is not lent, and does not start with a slab.
    unsafe fn cut_off_rest(
        &mut self,
        chunks: &mut ChunkPool,
        describe: Describe,
        chunk: Chunk,
        used: usize,
    ) {
        if let Some((next, _, span)) = slabs_in(extent(chunk), describe).next() {
            // SAFETY: a slab leaves room for a header at its start.
            unsafe { chunks.split(chunk, span.start) };
            next.is_joined.set(false);
        }
        let gaps = (chunk.size() & !(GRANULE - 1)) - used;
        (self.slack_bytes, self.gap_bytes) = (self.slack_bytes - gaps, self.gap_bytes - gaps);
    }

    /// The bytes in the gaps of runs, which nothing can use until [`free_gaps`](Self::free_gaps).
    pub(crate) fn gap_bytes(&self) -> usize {
        self.gap_bytes
    }

    /// Frees the gaps of the runs in `span`, but for those that are lent.
    ///
    /// # Safety
    /// `chunks` and `describe` are those of this pool's slabs, and `span` is whole granules of `chunks`.
    pub(crate) unsafe fn free_gaps(
        &mut self,
        chunks: &mut ChunkPool,
        describe: Describe,
        span: Span,
    ) {
        for (slab, _, span) in slabs_in(span, describe) {
            // SAFETY: the slab is in this pool. The gap before it is cut off at both ends, and freed.
            unsafe {
                let (run, end_before) = slab.run(describe);
                let is_lent = slab.state.get() == State::Lent;
                if let Some(end) = end_before.filter(|&end| end < span.start && !is_lent) {
                    let gap = chunks.split(run, end);
                    self.cut_off_rest(chunks, describe, gap, 0);
                    chunks.free(gap);
                }
            }
        }
    }
}
