//! Where each size comes from and goes to, whatever the state of the gate.
//!
//! The layers below only note that upkeep is due. It is from here that `reclaim` is called to do it.

use super::foreign;
use super::lookup::Located;
use crate::chunk::{Allocation, Chunk, ChunkLayout, HEADER, Span};
use crate::config::Key;
use crate::heap::base::counters::{COUNTERS, count};
use crate::heap::base::{Mode, Request, role};
use crate::heap::central::{Arena, allocate, free, huge_pages, table};
use crate::heap::tcache::{self, binding, flush, gc, refill};
use crate::heap::vm::density;
use crate::heap::vm::pages::{self, Caller};
use crate::heap::{direct, guard, init, reclaim, sampler};
use crate::os::{c_library, errno};
use crate::slab::{Block, SizeClass};
use crate::thread::{Cache, CacheBin};

/// A sparse block of this size is zeroed by a purge, which is quicker than reading it. glibc too
/// gives such a block fresh pages.
const PURGED_FROM: usize = 32 << 20;

/// Allocates. `None` only after all free memory has been given back or tried.
#[inline(always)]
pub(super) fn allocate(request: Request) -> Option<Block> {
    let class = request.class();
    init::with_cache(
        #[inline(always)]
        |cache| {
            if let Some(block) = guard::allocate(cache, request) {
                return Some(block);
            }
            if let Some(cache) = cache
                && let Some(class) = class
                && let Some(block) = match class.is_medium() {
                    true => refill::pop_medium(cache, class),
                    false => cache.bin(class).pop(),
                }
            {
                // SAFETY: the block was just allocated, in the request's class.
                return Some(unsafe { zero_if_asked(block, request) });
            }
            let arena = cache.map_or(table::first(), binding::arena_of);
            from_arena(cache, arena, class, request).or_else(|| last_resort(request))
        },
    )
}

/// Allocates a block that has no class, whatever its size. The thread is in a visit to `cache`.
pub(super) fn plain_chunk(cache: Option<&Cache>, request: Request) -> Option<Block> {
    from_arena(
        cache,
        cache.map_or(table::first(), binding::arena_of),
        None,
        request,
    )
}

/// What a call returns when there is no memory.
#[cold]
pub(super) fn fail() -> Option<Block> {
    errno::set(libc::ENOMEM);
    None
}

#[cold]
fn last_resort(request: Request) -> Option<Block> {
    isize::try_from(request.size.checked_add(request.align)?).ok()?;
    reclaim::trim(Caller::Allocating, 0);
    table::all().find_map(|arena| from_arena(None, arena, request.class(), request))
}

/// `class` is that of the request.
#[inline(always)]
fn from_arena(
    cache: Option<&Cache>,
    arena: &Arena,
    class: Option<SizeClass>,
    request: Request,
) -> Option<Block> {
    let block = match (class, cache) {
        (None, _) => large(arena, request),
        (Some(class), _) if class.is_medium() => refill::medium(cache, arena, class, request),
        // SAFETY: each block was just allocated, in the request's class.
        (Some(class), cache) => unsafe {
            let refill = |cache| refill::from_slabs(cache, arena, class);
            let block = cache.map_or_else(|| refill::one_from_slabs(arena, class), refill);
            block.map(|block| zero_if_asked(block, request))
        },
    };
    reclaim::after_allocation(cache, arena);
    if let Some(cache) = cache {
        let (mut blocks, mut bytes) = (1, request.size);
        if let Some(class) = class {
            arena.note_rounding(class, request.size);
            let bin = cache.bin(class);
            blocks += bin.length();
            bytes = blocks * class.size();
            if cache.clock.credit() < u16::MAX {
                bin.limit_credit(cache.clock.credit());
            }
        }
        cache.run.note_allocated(bytes);
        if guard::is_on() {
            guard::count_calls(cache, blocks);
        }
    }
    block
}

/// # Safety
/// `block` was just allocated, with at least the request's size.
#[inline(always)]
unsafe fn zero_if_asked(block: Block, request: Request) -> Block {
    if request.zeroed {
        // SAFETY: the block has that many bytes, which nobody has seen yet.
        unsafe { block.write_bytes(0, request.size) }
    }
    block
}

/// A block that has no class: a plain chunk or a direct map.
#[inline(never)]
fn large(arena: &Arena, request: Request) -> Option<Block> {
    let reach = request.size.checked_add(request.align)?;
    isize::try_from(reach).ok()?;
    let layout = ChunkLayout::block(request.size, request.align);
    let finish = |allocation: Allocation| {
        if request.zeroed {
            return zero_large(allocation);
        }
        // SAFETY: the chunk was just allocated.
        unsafe { huge_pages::offer_to_chunk(allocation.chunk(), allocation.dirty()) };
        allocation.into_block(false)
    };
    if reach - request.align.min(HEADER) >= direct::threshold() || layout.is_none() {
        if let Some(resident) = layout.and_then(|layout| resident_chunk(arena, layout)) {
            return Some(finish(resident));
        }
        if let Some(block) = direct::allocate(request) {
            reclaim::make_way(request.size);
            return Some(block);
        }
    }
    allocate::chunk(arena, layout?, role::PLAIN, request.zeroed, |_| None).map(finish)
}

/// Clears a large block without making resident what its last user never wrote.
fn zero_large(allocation: Allocation) -> Block {
    let Some(range) = allocation.chunk().pages_in(allocation.dirty()) else {
        return allocation.into_block(true);
    };
    // SAFETY: the pages are the new block's, and either way they end up zero.
    unsafe {
        let is_purged = range.length >= PURGED_FROM
            && !density::is_dense(range, false)
            && pages::may_release(Caller::Allocating)
            && pages::purge(range);
        if !is_purged {
            density::clear_written(range);
        }
        allocation.into_zeroed_block(Span::new(range.address(), range.end()))
    }
}

/// Resident free memory serves even above the threshold, unless the user has set one.
#[cold]
fn resident_chunk(arena: &Arena, layout: ChunkLayout) -> Option<Allocation> {
    if Key::MmapThreshold.get().is_some() {
        return None;
    }
    let own = (arena.state.lock().chunks.find_resident(layout)).map(|fit| fit.take(role::PLAIN));
    own.or_else(|| allocate::borrow_chunk(arena, layout, role::PLAIN))
}

/// # Safety
/// The program has given up `block`, which is `located`.
#[inline(always)]
pub(super) unsafe fn free(cache: Option<&Cache>, block: Block, located: Located) {
    // SAFETY: the block is given up, and each arm takes the kind of block that it is.
    unsafe {
        match (located, cache) {
            (Located::Slab(class, tag), Some(cache)) => {
                keep(block, cache.bin_for_slab(class, tag.bits()));
            }
            (Located::Slab(class, _), None) => {
                count_free(None);
                free::blocks(class, &mut [block], None);
            }
            (Located::Chunk(chunk, Some(class)), Some(cache)) => keep_medium(cache, class, chunk),
            (Located::Chunk(chunk, _), _) => free_chunk(chunk, cache),
            (Located::Direct(direct), _) => {
                count_free(cache);
                direct.free();
            }
            (Located::Guarded(guarded), _) => {
                count_free(cache);
                guard::free(guarded);
            }
            (Located::Foreign(_), _) => foreign::free(block),
        }
    }
}

/// Counts a free that spends no credit of a bin.
#[inline(always)]
fn count_free(cache: Option<&Cache>) {
    match cache {
        Some(cache) => cache.grants.add(1),
        None => count(&COUNTERS.frees, 1),
    }
}

/// # Safety
/// The program has given up the block of `chunk`.
#[inline(never)]
unsafe extern "C" fn free_chunk(chunk: Chunk, cache: Option<&Cache>) {
    // SAFETY: the chunk is in use, and given up.
    let size = unsafe { (chunk.size(), free::chunk(chunk)).0 };
    count_free(cache);
    if let Some(cache) = cache {
        cache.run.note_flushed(size);
        gc::empty_if_run_ends(cache);
    }
    reclaim::after_free(cache);
}

/// Keeps `block` in `bin`.
///
/// # Safety
/// The program has given `block` up, and `bin` is the calling thread's for it.
#[inline(always)]
pub(super) unsafe fn keep(block: Block, bin: &CacheBin) {
    // SAFETY: the block is given up, and of the bin's class.
    unsafe {
        if !bin.push(block) {
            overflow(block, bin);
        }
    }
}

/// # Safety
/// Both blocks hold `bytes`, and `old` is given up as for [`keep`].
#[inline(never)]
pub(super) unsafe extern "C" fn copy_and_keep(
    new: Block,
    old: Block,
    bytes: usize,
    bin: &CacheBin,
) -> Option<Block> {
    // SAFETY: both hold the bytes, and `bin` is the one for `old`.
    unsafe {
        c_library::bytes::copy_nonoverlapping(old.as_ptr(), new.as_ptr(), bytes);
        keep(old, bin);
    }
    // The compiler would keep `new` in the caller, and so make no tail call.
    core::hint::black_box(Some(new))
}

/// Keeps a medium block, whichever arena it is from.
///
/// # Safety
/// The program has given up the block of `chunk`, which is of `class`.
#[inline(always)]
pub(super) unsafe fn keep_medium(cache: &Cache, class: SizeClass, chunk: Chunk) {
    let room = cache.medium_room.get().wrapping_sub(class.size() as isize);
    cache.medium_room.set(room);
    // SAFETY: the chunk is given up, and goes to the bin of its class.
    unsafe {
        chunk.set_role(role::cached(class));
        if room < 0 || !cache.bin(class).push(chunk.block()) {
            overflow(chunk.block(), cache.bin(class));
        }
    }
}

/// The slow path of a `free` to a cache bin that is full or out of credit.
///
/// # Safety
/// As for [`keep`].
#[cold]
#[inline(never)]
unsafe extern "C" fn overflow(block: Block, bin: &CacheBin) {
    tcache::visit(|cache| {
        // SAFETY: a thread that has a bin has a cache.
        let cache = unsafe { cache.unwrap_unchecked() };
        let (class, is_remote) = flush::class_of_refusal(cache, bin, block);
        if guard::is_on() {
            // A bin that has room has handed its blocks out again, and will take as many more.
            let room = bin.capacity() - bin.length();
            guard::count_calls(cache, room.min(cache.clock.credit().into()));
        }
        // With credit withheld, the bin has room, and is here only so that the clock is read.
        let is_spent = !bin.has_credit_withheld() || cache.medium_room.get() < 0;
        if cache.run.is_bypassing() {
            flush::bypass(cache, bin, class);
        } else if is_spent {
            flush::make_room(cache, bin, class, is_remote);
            gc::empty_if_run_ends(cache);
            bin.renew_credit(&cache.grants);
        }
        // SAFETY: the block is given up, and of the bin's class.
        unsafe {
            if bin.capacity() == 0 {
                count_free(Some(cache));
                free::blocks(class, &mut [block], None);
                return reclaim::after_free(Some(cache));
            }
            reclaim::after_free(Some(cache));
            // The block goes in last, so that it is on top if it is freed again at once.
            bin.limit_credit(cache.clock.credit());
            if !bin.push(block) {
                bin.renew_credit(&cache.grants);
                count_free(Some(cache));
                free::blocks(class, &mut [block], None);
            }
        }
    });
    // A thread that lives off its cache comes to no other slow path.
    if Mode::or_all_if_asked().contains(Mode::SAMPLING) {
        sampler::attend();
    }
}
