//! Allocating and freeing in full generality: routes by size, whatever the state of the gate.

use super::affinity::arena_of;
use super::found::Found;
use super::shard::{self, Shard};
use super::tap::Caller;
use super::{direct, draw, flush, huge_pages, lifecycle, refill, release, role};
use crate::arena::chunk::HEADER;
use crate::arena::{Allocation, Chunk, Request};
use crate::config::Key;
use crate::slab::class::SMALL_LIMIT;
use crate::slab::{Block, SizeClass};
use crate::thread::Cache;

/// What a caller asks for.
#[derive(Clone, Copy)]
pub(crate) struct Wish {
    pub(crate) size: usize,
    /// A power of two.
    pub(crate) align: usize,
    pub(crate) zeroed: bool,
}

impl Wish {
    /// The class that serves it. A small block is aligned as far as its size is.
    #[inline(always)]
    pub(super) fn class(self) -> Option<SizeClass> {
        if self.align <= HEADER {
            return SizeClass::of(self.size);
        }
        let size = self.size.max(1).checked_add(self.align - 1)? & !(self.align - 1);
        (size <= SMALL_LIMIT).then(|| SizeClass::small(size))
    }
}

/// Allocates. `None` only after all free memory has been given back or tried.
#[inline(always)]
pub(super) fn allocate(wish: Wish) -> Option<Block> {
    attempt(lifecycle::cache(), shard::first(), wish).or_else(|| last_resort(wish))
}

#[cold]
fn last_resort(wish: Wish) -> Option<Block> {
    isize::try_from(wish.size.checked_add(wish.align)?).ok()?;
    release::trim(0, Caller::Allocating);
    shard::all().find_map(|shard| attempt(None, shard, wish))
}

/// Allocates through `cache` and its arena, or else from `otherwise`.
#[inline(always)]
fn attempt(cache: Option<&Cache>, otherwise: &'static Shard, wish: Wish) -> Option<Block> {
    let shard = || cache.map_or(otherwise, arena_of);
    let block = match wish.class() {
        Some(class) if class.is_small() => match cache {
            Some(cache) => (cache.bin(class).pop()).or_else(|| refill::small(cache, class))?,
            None => refill::one_small(shard(), class)?,
        },
        Some(class) => match cache.and_then(|cache| refill::pop_middle(cache, class)) {
            Some(block) => block,
            None => return refill::middle(cache, shard(), class, wish),
        },
        None => return large(shard(), wish),
    };
    if wish.zeroed {
        // SAFETY: the block was just allocated, with at least that many bytes.
        unsafe { block.write_bytes(0, wish.size) }
    }
    Some(block)
}

/// A block that has no class: a plain chunk or a direct map.
#[inline(never)]
fn large(shard: &'static Shard, wish: Wish) -> Option<Block> {
    let reach = wish.size.checked_add(wish.align)?;
    isize::try_from(reach).ok()?;
    let request = (reach <= Request::LIMIT).then(|| Request::block(wish.size, wish.align));
    let finish = |allocation: Allocation| {
        if huge_pages::suit(wish.size) && !wish.zeroed {
            huge_pages::offer_to_chunk(allocation.chunk.block(), wish.size, allocation.dirty);
        }
        allocation.into_block(wish.zeroed)
    };
    if reach - wish.align.min(HEADER) >= direct::threshold() || request.is_none() {
        let reused = request.and_then(|request| reuse(shard, request));
        let block = (reused.map(finish)).or_else(|| direct::allocate(wish));
        if block.is_some() {
            return block;
        }
    }
    request?;
    draw::chunk(shard, wish.size, wish.align, role::PLAIN, |_| None).map(finish)
}

/// Takes a huge block from resident free memory, unless a threshold was asked for.
#[cold]
fn reuse(shard: &Shard, request: Request) -> Option<Allocation> {
    if Key::MmapThreshold.get().is_some() {
        return None;
    }
    let own = shard
        .stock
        .lock()
        .arena
        .allocate_resident(request, role::PLAIN);
    own.or_else(|| draw::borrow_chunk(shard, request, role::PLAIN))
}

/// Frees `block`.
///
/// # Safety
/// The program has given up `block`, which is `found`.
#[inline(always)]
pub(super) unsafe fn free(cache: Option<&Cache>, block: Block, found: Found) {
    // SAFETY: the caller's promise.
    unsafe {
        match (found, cache) {
            (Found::Small(class, tag), Some(cache)) => {
                flush::keep(block, cache.bin_for_slab(class, tag.0))
            }
            (Found::Small(class, _), None) => free_small_uncached(block, class),
            (Found::Chunk(chunk, Some(class)), Some(cache)) => {
                flush::keep_middle(cache, class, chunk);
            }
            (Found::Chunk(chunk, _), _) => free_chunk(chunk, cache),
            (Found::Direct(direct), _) => direct.free(),
        }
    }
}

/// # Safety
/// As for [`free`].
#[cold]
unsafe fn free_small_uncached(block: Block, class: SizeClass) {
    // SAFETY: the caller's promise.
    unsafe { flush::send_home(class, &mut [block], None) }
}

/// # Safety
/// As for [`free`].
#[inline(never)]
unsafe extern "C" fn free_chunk(chunk: Chunk, cache: Option<&Cache>) {
    let shard = shard::owner(chunk.block());
    let mut stock = shard.stock.lock();
    // SAFETY: the chunk is this arena's, and the program has given it up.
    unsafe { stock.arena.free(chunk) };
    release::note_freed(shard, &stock);
    drop(stock);
    release::after_free(cache);
}
