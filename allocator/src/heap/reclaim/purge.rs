//! Giving an arena's free pages back to the kernel, with its lock let go during each call.

use crate::chunk::{Chunk, Span, Surplus};
use crate::heap::base::{Mode, Tag, role};
use crate::heap::central::prefault::{HUGE_PAGE, UNIT};
use crate::heap::central::{Arena, allocate, retention};
use crate::heap::vm::{page_map, pages};
use crate::os::memory::{PageRange, page_size};

/// Clean address space that the top chunk keeps, unless it is trimmed.
const HEADROOM: usize = 4 << 20;

/// Purges about `bytes` of dirty pages in chunks of `least` bytes or more, and unmaps the address
/// space that this leaves unused at the top. Returns how many dirty bytes went.
#[cold]
pub(super) fn some(arena: &Arena, bytes: usize, least: usize) -> usize {
    let purged = dirty_chunks(arena, bytes, least);
    unmap_unused(arena, retention::top_pad().max(HEADROOM), HEADROOM);
    purged
}

/// Gives back every free page but for `pad` bytes of the top. Returns how many dirty bytes went.
pub(super) fn all(arena: &Arena, pad: usize) -> usize {
    let excess = || arena.state.lock().chunks.totals().dirty.saturating_sub(pad);
    // Slabs come last, since only a clean gap between two is joined with them.
    let purged = dirty_chunks(arena, excess(), 0) + sparse_slabs(arena, usize::MAX);
    unmap_unused(arena, pad, UNIT);
    purged
}

/// Takes back what other threads were purging. For the child of a `fork`, which has none of them.
///
/// # Safety
/// The calling thread is the only one.
pub(crate) unsafe fn abandon_loans(arena: &Arena) {
    arena.free_with(|state| {
        while let Some(chunk) = state.loans.of_another_thread() {
            state.loans.close(chunk);
            // SAFETY: the borrower is gone. A chunk that was free counts as all dirty.
            unsafe {
                match chunk.role() {
                    role::SLAB => state.restore_run(chunk),
                    _ => state.chunks.free(chunk),
                }
            }
        }
    });
}

/// Purges the unused pages of about `bytes` of sparse slabs. Returns how many resident bytes went.
#[cold]
pub(super) fn sparse_slabs(arena: &Arena, bytes: usize) -> usize {
    let mut left = bytes.min(arena.state.lock().slabs.sparse_bytes());
    let mut purged = 0;
    // Checking needs the stamps in free blocks.
    while left > 0 && !Mode::CHECK.is_on() {
        let mut guard = arena.state.lock();
        let (state, before) = (&mut *guard, left);
        let sparse = state.slabs.sparse_bytes();
        // SAFETY: the slabs are this arena's, as are the chunks, and the page map describes them.
        let lend = || unsafe {
            (state.slabs).lend_run(&mut state.chunks, page_map::describe, page_size())
        };
        let Some(run) = state.loans.has_room().then(lend).flatten() else {
            break;
        };
        state.loans.open(run.chunk);
        left = before.saturating_sub(sparse - state.slabs.sparse_bytes());
        drop(guard);
        // SAFETY: the pages hold no block in use, and none is taken from them until they are restored.
        unsafe {
            let ranges = run
                .pages
                .stretches()
                .filter_map(|span| run.chunk.pages_in(span));
            purged += usize::from(ranges.fold(true, |all, range| all & pages::purge(range)))
                * run.resident;
            arena.free_with(|state| {
                state.loans.close(run.chunk);
                state.restore_run(run.chunk);
            });
        }
    }
    purged
}

fn dirty_chunks(arena: &Arena, bytes: usize, least: usize) -> usize {
    let mut guard = arena.state.lock();
    let state = &mut *guard;
    let is_advised = state.prefault.take_advice();
    let (at_first, main) = (*state.chunks.totals(), state.chunks.segments().next());
    drop(guard);
    if let Some(main) = main.filter(|_| is_advised) {
        pages::set_huge_pages(main, false);
    }
    let mut purged = 0;
    // Handlers and other threads free meanwhile. Chasing what they leave could go on and on.
    for _ in 0..at_first.free_chunks {
        let mut state = arena.state.lock();
        let before = state.chunks.totals().dirty;
        if purged >= bytes
            || before <= at_first.dirty.saturating_sub(bytes)
            || !state.loans.has_room()
        {
            break;
        }
        let Some(Surplus { chunk, body, dirty }) = state.chunks.take_surplus(least, role::INTERNAL)
        else {
            break;
        };
        let taken = before.saturating_sub(state.chunks.totals().dirty);
        state.loans.open(chunk);
        // Otherwise the fall in its excess would be taken for reuse.
        state.settle();
        arena.update_gauges(&state);
        drop(state);
        // The front of a chunk is handed out first, so that is the part to keep.
        let unit = if bytes - purged >= HUGE_PAGE {
            HUGE_PAGE
        } else {
            page_size()
        };
        let cut = dirty.end.saturating_sub(bytes - purged) & !(unit - 1);
        let kept = dirty.clip(Span::new(dirty.start, cut));
        let body = Span::new(body.start.max(kept.end), body.end);
        // SAFETY: the chunk is ours until it is restored, with all but `kept` zero.
        unsafe {
            clean(chunk, body, dirty.clip(body));
            arena.free_with(|state| {
                state.loans.close(chunk);
                state.chunks.restore(chunk, kept);
            });
        }
        let cleaned = dirty.length() - kept.length();
        purged += cleaned.max(taken.min(bytes - purged)).max(1);
    }
    purged
}

/// Makes `dirty` zero, by purging the pages under it that lie within `body`.
///
/// # Safety
/// `body` is a part of `chunk` that the caller owns and that holds nothing needed.
unsafe fn clean(chunk: Chunk, body: Span, dirty: Span) {
    let mask = page_size() - 1;
    let wide = Span::new(dirty.start & !mask, (dirty.end + mask) & !mask).clip(body);
    let whole = chunk.pages_in(wide);
    // SAFETY: all of this is within `body`, and a free chunk holds no slab.
    unsafe {
        match whole.filter(|&whole| pages::purge(whole)) {
            Some(whole) => {
                page_map::purge_descriptors(whole);
                chunk.zero(dirty.clip(Span::new(0, whole.address())));
                chunk.zero(dirty.clip(Span::new(whole.end(), usize::MAX)));
            }
            // Locked pages stay whatever we do. Zeroing them keeps them from being tried again.
            None => chunk.zero(whole.map_or(dirty, |_| wide)),
        }
    }
}

/// Unmaps the empty segments, and the top chunk from `keep` bytes past its dirty part if that is at
/// least `least` bytes. Only clean pages go this way, so a child that is forked meanwhile loses none.
fn unmap_unused(arena: &Arena, keep: usize, least: usize) {
    let cut = || {
        let chunks = &mut arena.state.lock().chunks;
        (chunks.cut_top(keep, UNIT, least)).or_else(|| chunks.cut_empty_segment())
    };
    // One that the kernel refuses comes back to the arena, and would be found again.
    let segments = arena.state.lock().chunks.segments().count();
    // SAFETY: the arena has given the range up.
    (0..segments).all(|_| cut().is_some_and(|range| unsafe { unmap(arena, range) }));
}

/// Unmaps `range`, or gives it back to the arena if the kernel refuses.
///
/// # Safety
/// `range` was cut from the arena, and is the caller's.
unsafe fn unmap(arena: &Arena, range: PageRange) -> bool {
    // SAFETY: the caller owns the range, which holds nothing needed and is zeroed before reuse.
    unsafe {
        page_map::set(range.address(), range.length, Tag::NONE);
        page_map::purge_descriptors(range);
        let unmapped = pages::unmap(range);
        if !unmapped {
            if !pages::purge(range) {
                range.start.write_bytes(0, range.length);
            }
            allocate::add_segment(arena, range);
        }
        unmapped
    }
}
