//! The heap's figures.

use crate::chunk::HEADER;
use crate::heap::base::CACHES;
use crate::heap::central::{Arena, table};
use crate::heap::direct;
use crate::os::line;
use crate::os::memory::PageRange;

/// What the heap holds, in bytes. While other threads allocate, the figures are approximate.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Stats {
    /// In blocks that the program has, with their headers and the rounding of their sizes.
    pub in_use: usize,
    /// Mapped for blocks, whether or not it is resident: all arenas and direct maps.
    pub mapped: usize,
    /// Free, resident as far as the heap knows, and ready for [`trim`](crate::trim) to give back.
    pub releasable: usize,
    /// In free blocks that threads keep at hand.
    pub cached: usize,
    /// In blocks that have a mapping of their own. This is part of `in_use` and of `mapped`.
    pub direct: usize,
    /// How many blocks have a mapping of their own.
    pub direct_blocks: usize,
    /// How many arenas there are.
    pub arenas: usize,
}

/// The figures of one arena, or of several together.
#[derive(Clone, Copy, Default)]
pub(crate) struct ArenaFigures {
    pub(crate) mapped: usize,
    pub(crate) most_mapped: usize,
    /// Not free in the arena, its slabs or its transfer caches. That includes what threads keep at hand.
    pub(crate) taken: usize,
    /// In chunks that are in use, with the free blocks in their slabs.
    pub(crate) occupied: usize,
    pub(crate) free_chunks: usize,
    pub(crate) releasable: usize,
}

/// The figures of the whole heap, in the detail that C asks for.
pub(crate) struct Figures {
    /// Here `taken` leaves out what threads keep at hand.
    pub(crate) arenas: ArenaFigures,
    pub(crate) cached: usize,
    pub(crate) cached_blocks: usize,
    pub(crate) direct: direct::Totals,
}

fn figures_of(arena: &Arena) -> ArenaFigures {
    let state = arena.state.lock();
    ArenaFigures {
        mapped: state.chunks.totals().mapped,
        most_mapped: state.chunks.totals().most_mapped,
        taken: state.in_use(),
        occupied: state.chunks.occupied(),
        free_chunks: state.chunks.totals().free_chunks,
        releasable: state.chunks.totals().dirty,
    }
}

/// Each arena's figures. No lock is held between two.
pub(crate) fn arenas() -> impl Iterator<Item = ArenaFigures> {
    table::all().map(figures_of)
}

pub(crate) fn figures() -> Figures {
    let (mut cached, mut cached_blocks) = (0, 0);
    for (class, length) in CACHES.lock().bin_lengths() {
        let header = if class.is_medium() { HEADER } else { 0 };
        cached += length * (class.size() + header);
        cached_blocks += length;
    }
    let mut total = ArenaFigures::default();
    for arena in arenas() {
        total.mapped += arena.mapped;
        total.most_mapped += arena.most_mapped;
        total.taken += arena.taken;
        total.occupied += arena.occupied;
        total.free_chunks += arena.free_chunks;
        total.releasable += arena.releasable;
    }
    total.taken = total.taken.saturating_sub(cached);
    Figures {
        arenas: total,
        cached,
        cached_blocks,
        direct: *direct::TOTALS.lock(),
    }
}

/// Returns the heap's figures. It takes each arena's lock in turn, and walks no chunks.
///
/// ```
/// #[global_allocator]
/// static GLOBAL: tapmalloc::Tapmalloc = tapmalloc::Tapmalloc;
///
/// let before = tapmalloc::stats().in_use;
/// let buffer = std::hint::black_box(vec![0_u8; 100_000]);
/// assert!(tapmalloc::stats().in_use >= before + buffer.len());
/// ```
pub fn stats() -> Stats {
    let figures = figures();
    Stats {
        in_use: figures.arenas.taken + figures.direct.bytes,
        mapped: figures.arenas.mapped + figures.direct.bytes,
        releasable: figures.arenas.releasable,
        cached: figures.cached,
        direct: figures.direct.bytes,
        direct_blocks: figures.direct.count,
        arenas: table::all().count(),
    }
}

/// Prints the figures on one line, if this copy of the heap was ever used.
pub(crate) fn summarise() {
    let all = stats();
    if all.mapped > 0 {
        line::report(format_args!(
            "{} bytes in use, {} cached, {} releasable, {} mapped; {} arenas, {} direct maps",
            all.in_use, all.cached, all.releasable, all.mapped, all.arenas, all.direct_blocks
        ));
    }
}

/// Calls `visit` with each mapping that may hold blocks. No lock is held during a call.
pub(crate) fn each_mapping(mut visit: impl FnMut(PageRange)) {
    for arena in table::all() {
        // By address, so that segments that come and go meanwhile cause no other to be missed.
        let next = |after: usize| {
            let state = arena.state.lock();
            let later = (state.chunks.segments()).filter(|range| range.address() > after);
            later.min_by_key(|range| range.address())
        };
        core::iter::successors(next(0), |last| next(last.address())).for_each(&mut visit);
    }
    direct::each(|range| range.into_iter().for_each(&mut visit));
}
