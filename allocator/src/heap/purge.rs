//! Giving an arena's free pages back to the kernel, with its lock let go during each call.

use core::ptr::NonNull;

use super::growth::{self, UNIT};
use super::shard::Shard;
use super::tag::Tag;
use super::{huge_pages, page_map, role, tap};
use crate::arena::{Chunk, Span, Surplus};
use crate::os::memory::{PageRange, page_size};

/// Clean address space that the top chunk keeps, unless it is trimmed.
const HEADROOM: usize = 4 << 20;

/// Gives back about `bytes` of dirty pages, and the address space that this leaves unused at the
/// top. Returns how many dirty bytes went.
#[cold]
pub(super) fn purge(shard: &Shard, bytes: usize) -> usize {
    let purged = purge_dirty(shard, bytes);
    unmap_top(shard, growth::pad().max(HEADROOM), HEADROOM);
    purged
}

/// Gives back every free page but for `pad` bytes of the top. Returns how many dirty bytes went.
pub(super) fn purge_all(shard: &Shard, pad: usize) -> usize {
    let dirty = shard.stock.lock().arena.totals().dirty;
    let purged = purge_dirty(shard, dirty.saturating_sub(pad));
    unmap_top(shard, pad, UNIT);
    // One that the kernel refuses comes back to the arena, and would be found again.
    let cut = || shard.stock.lock().arena.cut_empty_segment();
    let segments = shard.stock.lock().arena.segments().count();
    // SAFETY: the arena has given the segment up.
    (0..segments).all(|_| cut().is_some_and(|range| unsafe { unmap(shard, range) }));
    purged
}

fn purge_dirty(shard: &Shard, bytes: usize) -> usize {
    huge_pages::withdraw(shard);
    let at_first = *shard.stock.lock().arena.totals();
    let mut purged = 0;
    // Handlers and other threads free meanwhile. Chasing what they leave could go on and on.
    for _ in 0..at_first.free_chunks {
        let mut stock = shard.stock.lock();
        let before = stock.arena.totals().dirty;
        if purged >= bytes || before <= at_first.dirty.saturating_sub(bytes) {
            break;
        }
        let Some(surplus) = stock.arena.take_surplus(role::INTERNAL) else {
            break;
        };
        let taken = before.saturating_sub(stock.arena.totals().dirty);
        stock.paging.note_release();
        shard.show(&stock);
        drop(stock);
        match surplus {
            Surplus::Segment(range) => {
                // SAFETY: the arena has given the segment up.
                unsafe { unmap(shard, range) };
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
                    let mut stock = shard.stock.lock();
                    stock.arena.restore(chunk, kept);
                    shard.show(&stock);
                }
                purged += (dirty.length() - kept.length())
                    .max(taken.min(bytes - purged))
                    .max(1);
            }
        }
    }
    purged
}

/// Makes `dirty` zero, by giving back the pages under it that lie within `body`.
///
/// # Safety
/// `body` is a part of `chunk` that the caller owns and that holds nothing needed.
unsafe fn clean(chunk: Chunk, body: Span, dirty: Span) {
    let mask = page_size() - 1;
    let wide = Span::new(dirty.start & !mask, (dirty.end + mask) & !mask).clip(body);
    let start = NonNull::new(chunk.start().as_ptr().with_addr(wide.start));
    let pages = (start.filter(|_| wide.length() > 0))
        .and_then(|start| PageRange::within(start, wide.length()));
    // SAFETY: all of this is within `body`, and a free chunk holds no slab.
    unsafe {
        match pages.filter(|&pages| tap::purge(pages)) {
            Some(pages) => {
                page_map::purge_descriptors(pages);
                chunk.zero(dirty.clip(Span::new(0, pages.address())));
                chunk.zero(dirty.clip(Span::new(pages.end(), usize::MAX)));
            }
            // Locked pages stay whatever we do. Zeroing them keeps them from being tried again.
            None => chunk.zero(pages.map_or(dirty, |_| wide)),
        }
    }
}

/// Unmaps the top chunk from `keep` bytes past its dirty part, if that is at least `least` bytes.
fn unmap_top(shard: &Shard, keep: usize, least: usize) {
    let mut stock = shard.stock.lock();
    let Some(range) = stock.arena.cut_top(keep, UNIT, least) else {
        return;
    };
    stock.paging.note_release();
    drop(stock);
    // SAFETY: the arena has given the range up.
    unsafe { unmap(shard, range) };
}

/// Unmaps `range`, or gives it back to the arena if the kernel refuses.
///
/// # Safety
/// `range` was cut from the arena, and is the caller's.
unsafe fn unmap(shard: &Shard, range: PageRange) -> bool {
    page_map::set(range.address(), range.length, Tag::NONE);
    // SAFETY: the caller owns the range, which holds nothing needed and is zeroed before reuse.
    unsafe {
        page_map::purge_descriptors(range);
        let unmapped = tap::unmap(range);
        if !unmapped {
            if !tap::purge(range) {
                range.start.write_bytes(0, range.length);
            }
            growth::add(shard, range);
        }
        unmapped
    }
}
