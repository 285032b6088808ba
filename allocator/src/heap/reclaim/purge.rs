//! Giving an arena's free pages back to the kernel, with its lock let go during each call.

use core::ptr::NonNull;

use crate::chunk::{Chunk, Span, Surplus};
use crate::heap::base::{Tag, role};
use crate::heap::central::prefault::UNIT;
use crate::heap::central::{Arena, allocate, huge_pages, retention};
use crate::heap::vm::{page_map, pages};
use crate::os::memory::{PageRange, page_size};

/// Clean address space that the top chunk keeps, unless it is trimmed.
const HEADROOM: usize = 4 << 20;

/// Purges about `bytes` of dirty pages, and unmaps the address space that this leaves unused at the
/// top. Returns how many dirty bytes went.
#[cold]
pub(super) fn some(arena: &Arena, bytes: usize) -> usize {
    let purged = dirty_chunks(arena, bytes);
    unmap_unused(arena, retention::top_pad().max(HEADROOM), HEADROOM);
    purged
}

/// Gives back every free page but for `pad` bytes of the top. Returns how many dirty bytes went.
pub(super) fn all(arena: &Arena, pad: usize) -> usize {
    let dirty = arena.state.lock().chunks.totals().dirty;
    let purged = dirty_chunks(arena, dirty.saturating_sub(pad));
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
            // SAFETY: the chunk was free, and its borrower is gone. All of it counts as dirty.
            unsafe { state.chunks.free(chunk) };
        }
    });
}

fn dirty_chunks(arena: &Arena, bytes: usize) -> usize {
    huge_pages::withdraw(arena);
    let at_first = *arena.state.lock().chunks.totals();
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
        let Some(Surplus { chunk, body, dirty }) = state.chunks.take_surplus(role::INTERNAL) else {
            break;
        };
        let taken = before.saturating_sub(state.chunks.totals().dirty);
        state.loans.open(chunk);
        state.prefault.note_purge();
        arena.update_gauges(&state);
        drop(state);
        // The front of a chunk is handed out first, so that is the part to keep.
        let cut = dirty.end.saturating_sub(bytes - purged) & !(page_size() - 1);
        let kept = dirty.clip(Span::new(dirty.start, cut));
        let body = Span::new(body.start.max(kept.end), body.end);
        // SAFETY: the chunk is ours until it is restored, with all but `kept` zero.
        unsafe {
            clean(chunk, body, dirty.clip(body));
            let mut state = arena.state.lock();
            state.loans.close(chunk);
            state.chunks.restore(chunk, kept);
            arena.update_gauges(&state);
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
    let start = NonNull::new(chunk.start().as_ptr().with_addr(wide.start));
    let whole = (start.filter(|_| wide.length() > 0))
        .and_then(|start| PageRange::within(start, wide.length()));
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
        let mut state = arena.state.lock();
        let top = state.chunks.cut_top(keep, UNIT, least);
        (top.inspect(|_| state.prefault.note_purge())).or_else(|| state.chunks.cut_empty_segment())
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
