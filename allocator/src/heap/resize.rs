//! `realloc`: whether a block can stay where it is, and how large its successor is if not.

use super::found::Found;
use super::route::{self, Wish};
use super::{direct, growth, huge_pages, release, role, shard};
use crate::arena::chunk::HEADER;
use crate::arena::{Chunk, Request, Span};
use crate::os::memory::page_size;
use crate::slab::class::SMALL_LIMIT;
use crate::slab::{Block, SizeClass};
use crate::thread;

/// How a block will be freed.
#[derive(Clone, Copy, PartialEq, Eq)]
#[repr(u8)]
pub(crate) enum Fit {
    /// By its address alone, so it may be larger than its size calls for.
    Loose,
    /// By its size, so a small size must be in a slab of exactly its class.
    Exact,
}

/// True if a block of `usable` bytes holds `size` with too little left over to be worth taking.
#[inline(always)]
fn is_snug(size: usize, usable: usize) -> bool {
    size <= usable && usable - size <= size / 8 + 64
}

/// True if a small block of `class` serves `wish` as it is.
#[inline(always)]
pub(super) fn small_stays(class: SizeClass, wish: Wish, fit: Fit) -> bool {
    match fit {
        Fit::Loose => wish.size <= class.small_size() && wish.size + 8 >= class.small_size() / 2,
        Fit::Exact => wish.class() == Some(class),
    }
}

/// The size to allocate when a small block of `class` moves to hold `size`. Classes are close
/// together, so one that grows by small steps would otherwise move at every step.
#[inline(always)]
pub(super) fn small_successor(class: SizeClass, size: usize, fit: Fit) -> usize {
    let old = class.small_size();
    let ample = (old + old / 4).next_multiple_of(64).min(SMALL_LIMIT);
    if fit == Fit::Loose && old >= 256 && size > old {
        size.max(ample)
    } else {
        size
    }
}

/// Tries to make `found` serve `wish` without copying it. It moves only if `may_move`.
///
/// # Safety
/// The caller has `block`, which is `found`, and uses only the result if there is one.
#[inline]
pub(super) unsafe fn without_copy(
    block: Block,
    found: Found,
    wish: Wish,
    fit: Fit,
    may_move: bool,
) -> Option<Block> {
    let (size, usable) = (wish.size, found.usable());
    match found {
        Found::Small(class, _) => small_stays(class, wish, fit).then_some(block),
        _ if fit == Fit::Exact && wish.class().is_some_and(SizeClass::is_small) => None,
        _ if is_snug(size, usable) => Some(block),
        // SAFETY: the caller's promise.
        Found::Chunk(chunk, _) => unsafe { resize_chunk(chunk, wish) }.then_some(block),
        Found::Direct(_) if size < direct::LEAST => None,
        Found::Direct(_) if size > usable && (!may_move || wish.align > page_size()) => None,
        // SAFETY: the caller's promise.
        Found::Direct(direct) => unsafe { direct.resize(size) },
    }
}

/// # Safety
/// The caller has the block of `chunk`, and needs only the bytes that `wish` asks for.
unsafe fn resize_chunk(chunk: Chunk, wish: Wish) -> bool {
    let class = wish.class();
    let at_hand = |class| thread::cache().is_some_and(|cache| cache.bin(class).length() > 0);
    // A short copy into a cached block is quicker than a visit to the arena.
    if wish.size > Request::LIMIT || class.is_some_and(|class| class.is_small() || at_hand(class)) {
        return false;
    }
    let (size, role) = class.map_or((wish.size, role::PLAIN), |class| {
        (class.size(), role::live(class))
    });
    let (shard, usable) = (shard::owner(chunk.block()), chunk.usable());
    // Room to spare keeps the next small steps from coming here.
    let ample = (class.is_none() && size > usable).then(|| size.max(usable + usable / 16));
    for may_grow in [true, false] {
        let mut stock = shard.stock.lock();
        // SAFETY: the chunk is this arena's, and the caller's promise covers the rest.
        let mut resize = |size| unsafe { stock.arena.resize(chunk, size) };
        if ample.is_some_and(&mut resize) || resize(size) {
            chunk.set_role(role);
            stock.paging.note_block(size);
            release::note_freed(shard, &stock);
            drop(stock);
            if huge_pages::suit(size) {
                let start = chunk.block().addr().get();
                huge_pages::offer_to_chunk(chunk.block(), size, Span::new(start, start + usable));
            }
            release::after_free(thread::cache());
            return true;
        }
        let is_last = stock.arena.is_last(chunk);
        drop(stock);
        let worth_growing = may_grow && is_last && size < direct::threshold();
        if !worth_growing || growth::grow(shard, Request::block(size - usable, HEADER)).is_none() {
            break;
        }
    }
    false
}

/// Allocates the block that replaces one of `usable` bytes. A large one that grows by a small
/// step gets room to spare, so that many such steps cost linear time.
#[inline(never)]
pub(super) fn successor(usable: usize, wish: Wish) -> Option<Block> {
    let size = usable + usable / 8;
    let wants_room = wish.size > usable && wish.size < size && wish.class().is_none();
    let ample = wants_room.then_some(Wish { size, ..wish });
    ample.into_iter().chain([wish]).find_map(route::allocate)
}

/// True if a block of `usable` bytes will do for `wish` when there is no memory for a successor.
pub(super) fn can_stay(usable: usize, wish: Wish, fit: Fit) -> bool {
    wish.size <= usable && fit == Fit::Loose
}

/// Makes `block` serve `wish`, moving it if need be. `None` leaves it as it was.
///
/// # Safety
/// As for [`without_copy`].
#[inline]
pub(super) unsafe fn reallocate(block: Block, found: Found, wish: Wish, fit: Fit) -> Option<Block> {
    // SAFETY: the caller's promise, and both blocks hold the bytes that are copied.
    unsafe {
        if let Some(block) = without_copy(block, found, wish, fit, true) {
            return Some(block);
        }
        let usable = found.usable();
        let size = match found {
            Found::Small(class, _) => small_successor(class, wish.size, fit),
            _ => wish.size,
        };
        let Some(new) = successor(usable, Wish { size, ..wish }) else {
            return can_stay(usable, wish, fit).then_some(block);
        };
        new.copy_from_nonoverlapping(block, usable.min(wish.size));
        route::free(thread::cache(), block, found);
        Some(new)
    }
}
