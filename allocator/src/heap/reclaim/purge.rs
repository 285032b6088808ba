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
    unmap_top(arena, retention::top_pad().max(HEADROOM), HEADROOM);
    purged
}

/// Gives back every free page but for `pad` bytes of the top. Returns how many dirty bytes went.
pub(super) fn all(arena: &Arena, pad: usize) -> usize {
    let dirty = arena.state.lock().chunks.totals().dirty;
    let purged = dirty_chunks(arena, dirty.saturating_sub(pad));
    unmap_top(arena, pad, UNIT);
    // One that the kernel refuses comes back to the arena, and would be found again.
    let cut = || arena.state.lock().chunks.cut_empty_segment();
    let segments = arena.state.lock().chunks.segments().count();
    // SAFETY: the arena has given the segment up.
    (0..segments).all(|_| cut().is_some_and(|range| unsafe { unmap(arena, range) }));
    purged
}

fn dirty_chunks(arena: &Arena, bytes: usize) -> usize {
    huge_pages::withdraw(arena);
    let at_first = *arena.state.lock().chunks.totals();
    let mut purged = 0;
    // Handlers and other threads free meanwhile. Chasing what they leave could go on and on.
    for _ in 0..at_first.free_chunks {
        let mut state = arena.state.lock();
        let before = state.chunks.totals().dirty;
        if purged >= bytes || before <= at_first.dirty.saturating_sub(bytes) {
            break;
        }
        let Some(surplus) = state.chunks.take_surplus(role::INTERNAL) else {
            break;
        };
        let taken = before.saturating_sub(state.chunks.totals().dirty);
        state.prefault.note_purge();
        arena.update_gauges(&state);
        drop(state);
        match surplus {
            Surplus::Segment(range) => {
                // SAFETY: the arena has given the segment up.
                unsafe { unmap(arena, range) };
                purged += taken.max(1);
            }
            Surplus::Chunk { chunk, body, dirty } => {
                // The front of a chunk is handed out first, so that is the part to keep.
                let cut = dirty.end.saturating_sub(bytes - purged) & !(page_size() - 1);
                let kept = dirty.clip(Span::new(dirty.start, cut));
                let body = Span::new(body.start.max(kept.end), body.end);
                // SAFETY: the chunk is ours until it is restored, with all but `kept` zero.
                unsafe {
                    clean(chunk, body, dirty.clip(body));
                    let mut state = arena.state.lock();
                    state.chunks.restore(chunk, kept);
                    arena.update_gauges(&state);
                }
                purged += (dirty.length() - kept.length())
                    .max(taken.min(bytes - purged))
                    .max(1);
            }
        }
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

/// Unmaps the top chunk from `keep` bytes past its dirty part, if that is at least `least` bytes.
fn unmap_top(arena: &Arena, keep: usize, least: usize) {
    let mut state = arena.state.lock();
    if let Some(range) = state.chunks.cut_top(keep, UNIT, least) {
        state.prefault.note_purge();
        drop(state);
        // SAFETY: the arena has given the range up.
        unsafe { unmap(arena, range) };
    }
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
