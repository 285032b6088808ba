//! The heap's figures, as glibc's calls and `TAPMALLOC_STATS` give them, and its mappings.

use crate::chunk::HEADER;
use crate::heap::base::CACHES;
use crate::heap::central::{Arena, table};
use crate::heap::direct;
use crate::os::line;
use crate::os::memory::PageRange;
use crate::slab::SizeClass;

/// The figures of one arena, or of several together.
#[derive(Clone, Copy, Default)]
pub(crate) struct ArenaFigures {
    pub(crate) mapped: usize,
    pub(crate) most_mapped: usize,
    /// Not free in the arena, its slabs or its transfer caches. That includes what threads keep at hand.
    pub(crate) taken: usize,
    /// What `taken` would be below zero, when the transfer caches hold blocks of other arenas.
    overdrawn: usize,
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
    let medium = (0..).map_while(SizeClass::nth_medium);
    let free_headers: usize = medium.map(|it| state.transferred(it).len() * HEADER).sum();
    let taken = state.in_use() - free_headers.cast_signed();
    ArenaFigures {
        mapped: state.chunks.totals().mapped,
        most_mapped: state.chunks.totals().most_mapped,
        taken: taken.max(0).cast_unsigned(),
        overdrawn: taken.min(0).unsigned_abs(),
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
        total.overdrawn += arena.overdrawn;
        total.occupied += arena.occupied;
        total.free_chunks += arena.free_chunks;
        total.releasable += arena.releasable;
    }
    total.taken = total.taken.saturating_sub(cached + total.overdrawn);
    Figures {
        arenas: total,
        cached,
        cached_blocks,
        direct: *direct::TOTALS.lock(),
    }
}

/// Whether this copy of the heap holds any memory.
pub fn is_used() -> bool {
    arenas().any(|arena| arena.mapped > 0) || direct::TOTALS.lock().count > 0
}

/// Prints the figures on one line, if this copy of the heap is used.
pub(crate) fn summarise() {
    let Figures {
        arenas,
        cached,
        direct,
        ..
    } = figures();
    if is_used() {
        line::report(format_args!(
            "{} bytes in use, {cached} cached, {} releasable, {} mapped; {} arenas, {} direct maps",
            arenas.taken + direct.bytes,
            arenas.releasable,
            arenas.mapped + direct.bytes,
            table::all().count(),
            direct.count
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
