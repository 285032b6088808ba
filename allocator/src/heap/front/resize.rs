//! `realloc`: whether a block can stay where it is, and how large its successor is if not.

use super::lookup::Located;
use super::{foreign, route};
use crate::chunk::{Chunk, ChunkLayout, HEADER, Span};
use crate::fault::Fault;
use crate::heap::base::{FreedBy, Mode, Request, role};
use crate::heap::central::{allocate, huge_pages, table};
use crate::heap::tcache::visit;
use crate::heap::{direct, reclaim};
use crate::os::memory::page_size;
use crate::slab::class::{SMALL_LIMIT, STEP};
use crate::slab::{Block, SizeClass};
use crate::thread::Cache;

/// A block of this size is worth a visit to its arena, to grow where it is. If it has to move, it
/// goes to a plain chunk, since a cached block has no room after it.
pub(super) const LONG_COPY: usize = 8 << 10;

/// True if a block of `usable` bytes that is in no slab serves `size` as it is: too little is left
/// over to be worth taking back. That must be more than the room that a growing block is given, or
/// its next step would take the room back.
#[inline(always)]
pub(super) fn large_stays(usable: usize, size: usize) -> bool {
    size <= usable && usable - size <= size / 4 + 64
}

/// Whether a block of `usable` bytes is to have no class once it has `size`. Checking needs the class.
fn outgrows_classes(usable: usize, size: usize) -> bool {
    usable >= LONG_COPY && size > usable && !Mode::CHECK.is_on()
}

/// True if a small block of `class` serves `request` as it is.
#[inline(always)]
pub(super) fn small_stays(class: SizeClass, request: Request, freed_by: FreedBy) -> bool {
    let (size, old) = (request.size, class.small_size());
    match freed_by {
        FreedBy::Address => size <= old && size + 8 >= old / 2,
        FreedBy::Size if request.align <= HEADER => old.wrapping_sub(size.max(1)) < STEP,
        FreedBy::Size => request.class() == Some(class),
    }
}

/// The size to allocate when a small block of `class` moves to hold `size`. Classes are close
/// together, so one that grows by small steps would otherwise move at every step.
#[inline(always)]
pub(super) fn small_successor(class: SizeClass, size: usize, freed_by: FreedBy) -> usize {
    let old = class.small_size();
    if old < 256 || freed_by == FreedBy::Size {
        return size;
    }
    let ample = ((old + old / 4 + 63) & !63).min(SMALL_LIMIT);
    if size > old { size.max(ample) } else { size }
}

/// Tries to make `block` serve `request` without copying it. It moves only if `may_move`.
///
/// # Safety
/// The caller has `block`, which is `located`, and uses only the result if there is one.
#[inline]
pub(super) unsafe fn without_copy(
    block: Block,
    located: Located,
    request: Request,
    freed_by: FreedBy,
    may_move: bool,
) -> Option<Block> {
    // SAFETY: the block is live, and the caller goes on with the result.
    unsafe {
        let (size, usable) = (request.size, located.usable());
        match located {
            Located::Slab(class, _) if class.is_small() => {
                small_stays(class, request, freed_by).then_some(block)
            }
            // It moves if it can, so that a pointer to the old block faults. But programs count on
            // a block staying when they claim its usable size.
            Located::Guarded(_) => (size == usable).then_some(block),
            _ if freed_by == FreedBy::Size && request.class().is_some_and(SizeClass::is_small) => {
                None
            }
            Located::Direct(direct) if large_stays(usable, size) => {
                direct.note_size(size, usable);
                Some(block)
            }
            _ if large_stays(usable, size) => Some(block),
            Located::Chunk(chunk, _) => {
                visit(|cache| resize_chunk(cache, chunk, request)).map(|()| block)
            }
            Located::Direct(_) if size < direct::LEAST => None,
            Located::Direct(_) if size > usable && (!may_move || request.align > page_size()) => {
                None
            }
            Located::Direct(direct) => {
                (direct.resize(size)).inspect(|_| reclaim::make_way(size.saturating_sub(usable)))
            }
            Located::Slab(..) | Located::Foreign(_) => None,
        }
    }
}

/// # Safety
/// The caller has the block of `chunk`, and needs only the bytes that `request` asks for.
unsafe fn resize_chunk(cache: Option<&Cache>, chunk: Chunk, request: Request) -> Option<()> {
    let class = (request.class()).filter(|_| !outgrows_classes(chunk.usable(), request.size));
    let is_cached = |class| cache.is_some_and(|cache| cache.bin(class).length() > 0);
    // A short copy into a cached block is quicker than a visit to the arena.
    if request.size > ChunkLayout::LIMIT || class.is_some_and(|it| !it.is_medium() || is_cached(it))
    {
        return None;
    }
    let of_class = |class: SizeClass| (class.size(), role::live(class));
    let (size, role) = class.map_or((request.size, role::PLAIN), of_class);
    let (arena, usable) = (table::owner(chunk.block()), chunk.usable());
    // Room to spare keeps the next small steps from coming here.
    let ample = usize::from(class.is_none() && size > usable) * (usable + usable / 8);
    let attempt = || {
        // SAFETY: the chunk is this arena's, and once resized is large enough for its role.
        arena.free_with(|state| unsafe {
            let fresh = state.chunks.totals().fresh;
            let size = ample.min(state.chunks.most_in_place(chunk)).max(size);
            if !state.chunks.resize(chunk, size) {
                return Err(state.chunks.is_last(chunk));
            }
            state.chunks.change_role(chunk, role);
            let fresh = state.chunks.totals().fresh - fresh;
            state
                .prefault
                .note_large(chunk, chunk.size().saturating_sub(fresh));
            arena.note_allocation(state);
            Ok(())
        })
    };
    // SAFETY: the caller has the chunk.
    unsafe { huge_pages::before_change(chunk) };
    if let Err(is_last) = attempt() {
        (is_last && size < direct::threshold()).then_some(())?;
        allocate::grow(arena, ChunkLayout::block(size - usable, HEADER)?)?;
        attempt().ok()?;
    }
    let start = chunk.block().addr().get();
    // SAFETY: the caller has the chunk, whose offer was ended above.
    unsafe { huge_pages::offer_to_chunk(chunk, Span::new(start, start + usable)) };
    reclaim::after_allocation(cache, arena);
    reclaim::after_free(cache);
    Some(())
}

/// Allocates the block that replaces one of `usable` bytes. A large one that grows by a small
/// step gets room to spare, so that many such steps cost linear time.
#[inline(never)]
pub(super) fn successor(usable: usize, request: Request) -> Option<Block> {
    let size = usable + usable / 8;
    let wants_room = request.size > usable && request.size < size && request.class().is_none();
    let ample = wants_room.then(|| successor(0, Request { size, ..request }));
    ample.flatten().or_else(|| route::allocate(request))
}

/// True if a block of `usable` bytes will do for `request` when there is no memory for a successor.
pub(super) fn can_stay(usable: usize, request: Request, freed_by: FreedBy) -> bool {
    request.size <= usable && freed_by == FreedBy::Address
}

/// Makes `block` serve `request`, moving it if need be. `None` leaves it as it was.
///
/// # Safety
/// `block` is live, and only the result is used if there is one.
#[inline(never)]
pub(super) unsafe fn reallocate(
    block: Block,
    request: Request,
    freed_by: FreedBy,
) -> Option<Block> {
    // SAFETY: the old block is live until it is freed, and both hold the bytes that are copied.
    visit(|cache| unsafe {
        let (located, mut size) = (Located::at(block, Fault::UseOfFreed), request.size);
        match located {
            Located::Foreign(_) => {
                return foreign::reallocate(block, size, &|| successor(0, request));
            }
            Located::Slab(class, tag) => {
                if cache.is_some_and(|it| it.bin_for_slab(class, tag.bits()).has_on_top(block)) {
                    Fault::UseOfFreed.stop(block.addr().get());
                }
                if class.is_small() {
                    size = small_successor(class, size, freed_by);
                }
            }
            _ => {}
        }
        if let Some(block) = without_copy(block, located, request, freed_by, true) {
            return Some(block);
        }
        let usable = located.usable();
        let is_plain = outgrows_classes(usable, size)
            && SizeClass::medium(size).is_some()
            && request.align <= HEADER;
        let ample = Request::new(size.max(usable + usable / 8), HEADER, false);
        let plain = is_plain.then(|| route::plain_chunk(cache, ample)).flatten();
        let Some(new) = plain.or_else(|| successor(usable, Request { size, ..request })) else {
            return can_stay(usable, request, freed_by).then_some(block);
        };
        new.copy_from_nonoverlapping(block, usable.min(request.size));
        route::free(cache, block, located);
        Some(new)
    })
}
