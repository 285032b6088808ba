//! Allocating from an arena: under its lock, and growing it if need be.
//!
//! Each arena has a stretch of addresses, far from where the kernel puts mappings, that it asks for
//! piece by piece and never reserves. So it grows in one piece, as a `brk` heap does. If the kernel
//! places a piece elsewhere, that becomes a segment of its own.

use core::sync::atomic::Ordering::Relaxed;

use super::arena::Arena;
use super::prefault::{HUGE_PAGE, TOO_LARGE, UNIT};
use super::state::ArenaState;
use super::{retention, table};
use crate::chunk::{Allocation, ChunkLayout, SEGMENT_OVERHEAD};
use crate::heap::base::Tag;
use crate::heap::vm::{page_map, pages};
use crate::os::memory::PageRange;
use crate::os::random;
use crate::slab::Block;
use crate::sync::Guard;

/// An arena grows by half its size, within these bounds.
const LEAST_STEP: usize = 1 << 20;
const GREATEST_STEP: usize = 64 << 20;
/// The gaps in runs of slabs are freed, before the arena grows, for chunks up to this size. For
/// larger ones, which few gaps would serve, only if it cannot grow.
const GAPS_SERVE: usize = 128 << 10;
/// How many other arenas are asked for resident memory, and the bytes that each keeps.
const NEIGHBOURS: usize = 8;
const NEIGHBOUR_KEEPS: usize = 512 << 10;

/// Calls `take` under the lock until it yields, prefaulting or growing for `layout` in between. `None`
/// when the arena cannot grow. Growth sends events, so handlers may allocate between two calls.
#[inline(always)]
pub(crate) fn with_growth<T>(
    arena: &Arena,
    layout: impl Fn() -> ChunkLayout,
    mut take: impl FnMut(&mut ArenaState) -> Option<T>,
) -> Option<T> {
    loop {
        let mut state = arena.state.try_lock().unwrap_or_else(|| {
            arena.gauges.was_contended.store(true, Relaxed);
            arena.state.lock()
        });
        let Some(taken) = take(&mut state) else {
            make_room(arena, state, layout())?;
            continue;
        };
        arena.note_allocation(&state);
        return Some(taken);
    }
}

/// Does what an allocation of `layout` waits for. `None` when the arena cannot grow.
#[cold]
fn make_room(arena: &Arena, mut state: Guard<'_, ArenaState>, layout: ChunkLayout) -> Option<()> {
    if let Some(plan) = state.prefault.take_plan() {
        arena.gauges.ahead.store(plan.bytes(), Relaxed);
        drop(state);
        plan.run();
    } else if layout.worst_case() > GAPS_SERVE || !state.free_gaps() {
        drop(state);
        grow(arena, layout).or_else(|| arena.state.lock().free_gaps().then_some(()))?;
    }
    Some(())
}

/// Takes a chunk. Resident memory comes first, even another arena's. Before all that, `instead` is
/// asked, under the lock of `arena`. A chunk that `is_sparse` is never prefaulted.
#[inline(always)]
pub(crate) fn chunk(
    arena: &Arena,
    layout: ChunkLayout,
    role: u8,
    is_sparse: bool,
    mut instead: impl FnMut(&mut ArenaState) -> Option<Allocation>,
) -> Option<Allocation> {
    let resident = |state: &mut ArenaState| {
        Some(instead(state).or_else(|| state.resident_chunk(layout, role, layout.size())))
    };
    with_growth(arena, || layout, resident)?.or_else(|| fresh_chunk(arena, layout, role, is_sparse))
}

#[inline(never)]
fn fresh_chunk(
    arena: &Arena,
    layout: ChunkLayout,
    role: u8,
    is_sparse: bool,
) -> Option<Allocation> {
    let size = if is_sparse {
        TOO_LARGE
    } else {
        layout.worst_case()
    };
    let fresh = |state: &mut ArenaState| state.fresh_chunk(layout, role, size);
    borrow_chunk(arena, layout, role).or_else(|| with_growth(arena, || layout, fresh))
}

/// Takes a resident chunk from another arena than `own`.
pub(crate) fn borrow_chunk(own: &Arena, layout: ChunkLayout, role: u8) -> Option<Allocation> {
    let wanted = layout.worst_case() / 2;
    let has_plenty = |other: &Arena| other.gauges.dirty.load(Relaxed) >= keeps(other) + wanted;
    let take = |state: &mut ArenaState| Some(state.chunks.find_resident(layout)?.take(role));
    borrow(own, has_plenty, take)
}

/// The spare bytes that `arena` does not lend to its neighbours.
#[inline]
pub(crate) fn keeps(arena: &Arena) -> usize {
    NEIGHBOUR_KEEPS + arena.gauges.ahead.load(Relaxed)
}

/// Tries `take` on each neighbour of `own` that `has_plenty` and is not locked.
#[inline]
pub(crate) fn borrow<T>(
    own: &Arena,
    has_plenty: impl Fn(&Arena) -> bool,
    mut take: impl FnMut(&mut ArenaState) -> Option<T>,
) -> Option<T> {
    let later = (own.index + 1..u8::MAX).map_while(table::get);
    let others = (later.chain((0..own.index).rev().map_while(table::get))).take(NEIGHBOURS);
    others.filter(|other| has_plenty(other)).find_map(|other| {
        let mut state = other.state.try_lock()?;
        let taken = take(&mut state)?;
        other.update_gauges(&state);
        Some(taken)
    })
}

/// Allocates for the heap's own use.
pub(crate) fn internal(arena: &Arena, bytes: usize, align: usize) -> Option<Block> {
    let layout = ChunkLayout::block(bytes, align)?;
    with_growth(arena, || layout, |state| state.allocate_internal(layout))
}

/// Adds enough to the arena to serve `layout`.
#[cold]
pub(crate) fn grow(arena: &Arena, layout: ChunkLayout) -> Option<()> {
    let (end, mapped) = {
        let state = arena.state.lock();
        (state.chunks.main_end(), state.chunks.totals().mapped)
    };
    let hint = end.unwrap_or_else(|| first_address(arena.index));
    let needed = (layout.worst_case() + SEGMENT_OVERHEAD).next_multiple_of(UNIT);
    let step = (needed + retention::top_pad()).max((mapped / 2).clamp(LEAST_STEP, GREATEST_STEP));
    let boundary = if mapped == 0 { UNIT } else { HUGE_PAGE };
    let wanted = (hint + step).next_multiple_of(boundary) - hint;
    let range = map_segment(hint, wanted).or_else(|| map_segment(hint, needed))?;
    // Where the system's mode is `always`, one touched byte would otherwise cost a huge page.
    if mapped + range.length >= HUGE_PAGE && pages::are_huge_pages_allowed() {
        pages::set_huge_pages(range, false);
    }
    // SAFETY: the range is freshly mapped, and a layout and the pad together fit a chunk.
    unsafe { add_segment(arena, range) };
    pages::announce_mapped(range);
    Some(())
}

/// Gives `range` to the arena.
///
/// # Safety
/// The caller owns `range`, which is all zeros, fits a chunk and is covered by the page map.
pub(crate) unsafe fn add_segment(arena: &Arena, range: PageRange) {
    debug_assert!((range.address() | range.length).is_multiple_of(UNIT));
    // SAFETY: the range is the caller's, and becomes this arena's chunks.
    unsafe {
        page_map::set(range.address(), range.length, Tag::chunks(arena.index));
        arena.state.lock().chunks.add(range);
    }
}

fn map_segment(hint: usize, length: usize) -> Option<PageRange> {
    let mut range = pages::map(hint, length)?;
    if !range.address().is_multiple_of(UNIT) {
        // SAFETY: the range was just mapped, and nothing has seen it.
        unsafe { pages::discard(range) };
        range = pages::map_aligned(length, UNIT, 0)?;
    }
    if page_map::cover_for_slabs(range) {
        return Some(range);
    }
    // SAFETY: the range was just mapped, and nothing has seen it.
    unsafe { pages::discard(range) };
    None
}

/// Where arena `index` starts: in the second quarter of the address space, at one of 2^28 places
/// in a space of 47 bits. That is how many the kernel picks its own mappings from.
fn first_address(index: u8) -> usize {
    let (space, is_randomised) = random::address_space();
    let random = if is_randomised {
        random::secret("heap")
    } else {
        0
    };
    let offset = random as usize & (space / 8 - UNIT);
    space / 4 + offset + usize::from(index) * (space / 2048)
}
