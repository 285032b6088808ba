//! Getting address space for an arena.
//!
//! Each arena has a lane: a stretch of addresses, far from where the kernel puts mappings, that it
//! asks for piece by piece and never reserves. So it grows in one piece, as a `brk` heap does. If
//! the kernel places a piece elsewhere, that becomes a segment of its own.

use super::huge_pages::HUGE_PAGE;
use super::shard::Shard;
use super::tag::Tag;
use super::{page_map, stranded, tap};
use crate::arena::{Request, SEGMENT_OVERHEAD};
use crate::config::Key;
use crate::os::memory::{PageRange, page_size};
use crate::os::process;

/// Segments start and end on multiples of this, which every slab and page divides.
pub(super) const UNIT: usize = 64 << 10;
const LEAST_STEP: usize = 1 << 20;
const GREATEST_STEP: usize = 64 << 20;

/// What an arena takes beyond its need, and keeps when it shrinks.
pub(super) fn pad() -> usize {
    Key::TopPad.get().unwrap_or(0).min(Request::LIMIT)
}

/// Adds enough to the arena to serve `request`.
#[cold]
pub(super) fn grow(shard: &Shard, request: Request) -> Option<()> {
    let (end, mapped) = {
        let stock = shard.stock.lock();
        (stock.arena.home_end(), stock.arena.totals().mapped)
    };
    let hint = end.unwrap_or_else(|| lane(shard.index));
    let needed = (request.worst_case() + SEGMENT_OVERHEAD).next_multiple_of(UNIT);
    let step = (needed + pad()).max((mapped / 2).clamp(LEAST_STEP, GREATEST_STEP));
    let boundary = if mapped == 0 { UNIT } else { HUGE_PAGE };
    let wanted = (hint + step).next_multiple_of(boundary) - hint;
    let range = map_segment(hint, wanted).or_else(|| map_segment(hint, needed))?;
    // SAFETY: the range is freshly mapped, and a request and the pad together fit a chunk.
    unsafe { add(shard, range) };
    tap::mapped(range);
    Some(())
}

/// Gives `range` to the arena.
///
/// # Safety
/// The caller owns `range`, which is all zeros, made of whole units and covered by the page map.
pub(super) unsafe fn add(shard: &Shard, range: PageRange) {
    page_map::set(range.address(), range.length, Tag::chunks(shard.index));
    // SAFETY: the caller's promise.
    unsafe { shard.stock.lock().arena.add(range) };
}

fn map_segment(hint: usize, length: usize) -> Option<PageRange> {
    let mut range = tap::map(hint, length)?;
    if !range.address().is_multiple_of(UNIT) {
        // SAFETY: the range was just mapped, and nothing has seen it.
        unsafe { stranded::discard(range) };
        range = map_aligned(length, UNIT, 0)?;
    }
    if page_map::cover_for_slabs(range) {
        return Some(range);
    }
    // SAFETY: as above.
    unsafe { stranded::discard(range) };
    None
}

/// Maps `length` bytes whose address plus `offset` is a multiple of `align`. `length` and `offset`
/// are whole pages.
pub(super) fn map_aligned(length: usize, align: usize, offset: usize) -> Option<PageRange> {
    let whole = tap::map(0, length.checked_add(align.saturating_sub(page_size()))?)?;
    let (before, rest) = whole.split_at((whole.address() + offset).wrapping_neg() & (align - 1));
    let (range, after) = rest.split_at(length);
    for padding in [before, after].into_iter().filter(|part| part.length > 0) {
        // SAFETY: nothing has seen the padding.
        unsafe { stranded::discard(padding) };
    }
    Some(range)
}

/// Where arena `index` starts: in the second quarter of the address space, at a place as random
/// as the stack's.
fn lane(index: u8) -> usize {
    let stack = process::auxiliary(libc::AT_RANDOM);
    let space = stack.clamp(1 << 39, 1 << 47).next_power_of_two();
    let random = (stack >> 16).wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 16;
    let first = space / 4 + (random & (space / 8 - 1));
    (first + usize::from(index) * (space / 2048)).next_multiple_of(HUGE_PAGE)
}
