//! Getting blocks that have a class, when the thread's cache bin is empty.

use core::mem::MaybeUninit;
use core::sync::atomic::Ordering::Relaxed;

use super::storage;
use crate::chunk::{Allocation, Chunk, ChunkLayout};
use crate::heap::base::{Mode, Request, canary, role};
use crate::heap::central::{Arena, ArenaState, allocate};
use crate::slab::{Block, SizeClass};
use crate::thread::{Cache, Sizing};

/// Takes a block of the medium `class` from its bin.
#[inline(always)]
pub(crate) fn pop_medium(cache: &Cache, class: SizeClass) -> Option<Block> {
    let block = class.is_medium().then(|| cache.bin(class).pop())??;
    let room = &cache.medium_room;
    room.set(room.get().wrapping_add(class.size() as isize));
    // SAFETY: a medium block is that of a chunk of its class, and this one is ours now.
    unsafe {
        debug_assert!(Chunk::of_block(block).role() == role::cached(class));
        Chunk::of_block(block).set_role(role::live(class));
    }
    Some(block)
}

/// Refills the bin of a class that has slabs, and takes a block. It comes from the resident memory of
/// `arena`, or else of a neighbour, or else from fresh pages.
#[inline(never)]
pub(crate) fn from_slabs(cache: &Cache, arena: &Arena, class: SizeClass) -> Option<Block> {
    let bin = cache.bin(class);
    let (batch, is_too_small) = bin.sizing.note_refill(class);
    if bin.capacity() < batch * 2 {
        storage::resize(cache, bin, Sizing::next_capacity(class, bin.capacity()));
    } else if is_too_small {
        storage::double(cache, class);
    }
    let tile = || class.geometry().tile();
    let resident = |state: &mut ArenaState| fill(state, cache, class, batch, false);
    let fresh = |state: &mut ArenaState| fill(state, cache, class, batch, true);
    // Another arena's blocks cost a little more to free, so it must have plenty.
    let has_plenty = |other: &Arena| {
        let (spare, occupied) = (&other.gauges.spare, &other.gauges.occupied);
        spare.load(Relaxed) >= allocate::keeps(other) + occupied.load(Relaxed) / 8
    };
    let borrow = || allocate::borrow(arena, has_plenty, resident);
    allocate::with_growth(arena, tile, |state| Some(resident(state)))?
        .or_else(|| (!Cache::is_tiny(class)).then(borrow)?)
        .or_else(|| allocate::with_growth(arena, tile, fresh))
}

/// Fills the bin of `class` from the transfer cache, or with `batch` blocks from the slabs, and takes a block.
#[inline(never)]
fn fill(
    state: &mut ArenaState,
    cache: &Cache,
    class: SizeClass,
    batch: usize,
    may_fault: bool,
) -> Option<Block> {
    let bin = cache.bin(class);
    // An event handler may have filled the bin meanwhile, or taken its storage away.
    let most = (bin.capacity() / 2).saturating_sub(bin.length());
    if most == 0 {
        return bin.pop().or_else(|| take_one(state, class));
    }
    let waiting = state.transferred(class).len().min(most);
    // SAFETY: each source has a block for every slot, and its blocks suit this class.
    unsafe {
        if waiting > 0 {
            bin.fill(&cache.grants, waiting, |slots| {
                _ = state.take_transferred(class, slots)
            });
        } else {
            let supplier = state.supplier(class, batch, may_fault)?;
            let count = state.slabs.available(supplier).min(batch).min(most);
            bin.fill(&cache.grants, count, |slots| {
                state.slabs.take(supplier, slots)
            });
        }
    }
    bin.pop()
}

/// Takes a block straight from the slabs, for a thread that has no cache.
#[cold]
pub(crate) fn one_from_slabs(arena: &Arena, class: SizeClass) -> Option<Block> {
    let tile = || class.geometry().tile();
    allocate::with_growth(arena, tile, |state| take_one(state, class))
}

#[cold]
fn take_one(state: &mut ArenaState, class: SizeClass) -> Option<Block> {
    let (mut slot, supplier) = ([MaybeUninit::uninit()], state.supplier(class, 1, true)?);
    // SAFETY: a supplier has a block, so the slot is filled.
    unsafe {
        state.slabs.take(supplier, &mut slot);
        Some(slot[0].assume_init())
    }
}

/// Takes a block for `request`, of the medium `class`, from the transfer cache or the chunks.
#[inline(never)]
pub(crate) fn medium(
    cache: Option<&Cache>,
    arena: &Arena,
    class: SizeClass,
    request: Request,
) -> Option<Block> {
    let (mut size, mut role, mut batch) = (class.size(), role::live(class), 1);
    if let Some((cache, bin)) = cache.map(|cache| (cache, cache.bin(class))) {
        let is_accumulating = bin.sizing.note_medium_miss(bin.spent_credit());
        // Checking stamps each new block.
        if !Mode::CHECK.is_on() {
            batch = bin.sizing.medium_batch(class);
            // Such blocks will not come back through the bin, so rounding them up would only waste.
            if is_accumulating && request.size + 16 <= size {
                (size, role) = (request.size, role::PLAIN);
            }
        }
        if bin.sizing.take_wants_storage() && bin.capacity() < Sizing::usual_capacity(class) {
            storage::resize(cache, bin, Sizing::usual_capacity(class));
        }
        bin.renew_credit(&cache.grants);
    }
    let mut was_cached = false;
    let through_bin = |state: &mut ArenaState| {
        let cache = cache?;
        let block =
            fill_medium(state, cache, class).or_else(|| fill_row(state, cache, class, batch))?;
        was_cached = true;
        // SAFETY: a medium block is that of a chunk, and this one was free until now.
        Some(unsafe { Allocation::used(Chunk::of_block(block)) })
    };
    let allocation = allocate::chunk(
        arena,
        ChunkLayout::block(size, 1)?,
        role,
        false,
        through_bin,
    )?;
    if Mode::CHECK.is_on() && !was_cached {
        // SAFETY: the block was just allocated.
        unsafe { canary::stamp_free(allocation.chunk().block(), allocation.chunk().usable()) };
    }
    Some(allocation.into_block(request.zeroed))
}

/// Cuts up to `batch` blocks of the medium `class` out of memory that has been used before, keeps all
/// but one in the bin, and returns that. An arena that is growing gives none this way.
#[inline(always)]
fn fill_row(
    state: &mut ArenaState,
    cache: &Cache,
    class: SizeClass,
    batch: usize,
) -> Option<Block> {
    if batch < 2 {
        return None;
    }
    let (bin, room) = (cache.bin(class), &cache.medium_room);
    let fit = state
        .chunks
        .find_resident(ChunkLayout::block(class.size(), 1)?)?;
    if fit.clean_tail().is_some() || state.prefault.is_ahead(fit.end()) {
        return None;
    }
    if bin.capacity() < batch {
        bin.sizing.want_storage();
    }
    let most = batch.min(1 + bin.capacity() - bin.length());
    // SAFETY: each chunk is a new one of the class, and the bin has room for all but the first.
    unsafe {
        let first = fit.take_row(most, role::cached(class), |chunk| {
            bin.fill(&cache.grants, 1, |slots| {
                slots
                    .iter_mut()
                    .for_each(|slot| _ = slot.write(chunk.block()))
            });
            room.set(room.get().wrapping_sub(class.size() as isize));
        });
        bin.sizing.note_fetched(bin.length());
        first.chunk().set_role(role::live(class));
        Some(first.chunk().block())
    }
}

/// Fills the bin of the medium `class` from the transfer cache, and takes a block.
#[inline(always)]
fn fill_medium(state: &mut ArenaState, cache: &Cache, class: SizeClass) -> Option<Block> {
    let waiting = Some(state.transferred(class).len()).filter(|&waiting| waiting > 0)?;
    let (bin, room) = (cache.bin(class), &cache.medium_room);
    let count = waiting.min((bin.capacity() / 2).saturating_sub(bin.length()));
    // SAFETY: the transfer cache has that many blocks of this class.
    unsafe {
        bin.fill(&cache.grants, count, |slots| {
            _ = state.take_transferred(class, slots)
        })
    };
    room.set(room.get().wrapping_sub((count * class.size()) as isize));
    if bin.length() == 0 {
        bin.sizing.want_storage();
    }
    pop_medium(cache, class)
}
