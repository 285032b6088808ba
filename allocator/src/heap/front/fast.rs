//! The fast paths, which serve a call from the thread's cache or pass it on to [`slow`].
//!
//! A small `malloc` and `free` together may take 39 instructions, checks and events included; a
//! test counts them. They take no lock, do no atomic read-modify-write and need no stack frame:
//! whatever else there is to do is a tail call. That is why those callees are `extern "C"`, which
//! tells the compiler that they do not unwind.

use super::route::{copy_and_keep, keep, keep_medium};
use super::{foreign, lookup, resize, slow};
use crate::chunk::HEADER;
use crate::heap::base::{FreedBy, Request, Tag, UNSIZED};
use crate::heap::direct::Direct;
use crate::heap::tcache::refill;
use crate::heap::vm::page_map;
use crate::os::c_library::bytes;
use crate::slab::class::{SMALL_LIMIT, STEP};
use crate::slab::{Block, SizeClass};
use crate::thread::{GateRef, TagLookup, unlikely, with_gate};

/// `realloc` copies up to this many bytes by itself.
const SHORT_COPY: usize = 4 * STEP;

/// Takes a small block from the thread's cache, if there is one and it is not to be sampled.
#[inline(always)]
pub(crate) fn try_allocate(size: usize) -> Option<Block> {
    with_gate(|gate| try_allocate_at(size, gate))
}

#[inline(always)]
fn try_allocate_at(size: usize, gate: GateRef<'_>) -> Option<Block> {
    let Some(bin) = gate.bin_for_size(size) else {
        unlikely();
        return try_allocate_counted(size, gate);
    };
    bin.pop()
}

/// The same while sampling, for four more instructions.
#[inline(always)]
fn try_allocate_counted(size: usize, gate: GateRef<'_>) -> Option<Block> {
    let cache = gate.counting(size)?;
    // SAFETY: the gate has counted the size, which is small.
    (cache.countdown).unless_due(size, || unsafe { gate.small_bin(size) }.pop())
}

#[inline(always)]
fn try_allocate_medium(size: usize, gate: GateRef<'_>) -> Option<Block> {
    if let Some((cache, class)) = gate.medium(size) {
        return refill::pop_medium(&cache, class);
    }
    let (cache, class) = (gate.counting(0)?, SizeClass::medium(size)?);
    (cache.countdown).unless_due(size, || refill::pop_medium(&cache, class))
}

#[inline(always)]
pub(crate) fn allocate(size: usize) -> Option<Block> {
    with_gate(|gate| try_allocate_at(size, gate).or_else(|| allocate_other(size, gate)))
}

#[inline(never)]
extern "C" fn allocate_other(size: usize, gate: GateRef<'_>) -> Option<Block> {
    try_allocate_medium(size, gate).or_else(|| slow::allocate(size, HEADER, false))
}

#[inline(always)]
pub(crate) fn allocate_zeroed(size: usize) -> Option<Block> {
    with_gate(
        |gate| match gate.bin_for_size(size).and_then(|bin| bin.pop()) {
            // SAFETY: the block has that many bytes. `clear` returns it, which makes a tail call.
            Some(block) => Block::new(unsafe { bytes::clear(block.as_ptr(), size) }),
            None => allocate_other_zeroed(size, gate),
        },
    )
}

#[inline(never)]
extern "C" fn allocate_other_zeroed(size: usize, gate: GateRef<'_>) -> Option<Block> {
    match try_allocate_counted(size, gate).or_else(|| try_allocate_medium(size, gate)) {
        // SAFETY: the block has that many bytes.
        Some(block) => Block::new(unsafe { bytes::clear(block.as_ptr(), size) }),
        None => slow::allocate(size, HEADER, true),
    }
}

/// Allocates with an alignment that is a power of two.
#[inline(always)]
pub(crate) fn allocate_aligned(size: usize, align: usize) -> Option<Block> {
    // A size that wraps to 0 finds the bin that is always empty.
    let padded = size.wrapping_add(align - 1) & !(align - 1);
    with_gate(|gate| gate.bin_for_size(padded)?.pop())
        .or_else(|| allocate_page_aligned(size, align))
}

/// Serves the aligned classes from the thread's cache.
#[inline(never)]
extern "C" fn allocate_page_aligned(size: usize, align: usize) -> Option<Block> {
    let class = Request::new(size, align, false).aligned_class();
    (class.and_then(|class| with_gate(|gate| gate.open()?.bin(class).pop())))
        .or_else(|| slow::allocate(size, align, false))
}

/// # Safety
/// `pointer` is null or a live block, and is not used again.
#[inline(always)]
pub(crate) unsafe fn free(pointer: *mut u8) {
    // SAFETY: the block is given up, and the bin is the one for its tag. Null has no tag.
    with_gate(|gate| unsafe {
        match page_map::look_up(pointer.addr(), gate) {
            None => _ = Block::new(pointer).map(|block| foreign::free(block)),
            Some(tag) => match tag.own_bin() {
                Some(bin) => keep(Block::new_unchecked(pointer), &bin),
                None => free_other(pointer, tag),
            },
        }
    });
}

/// Frees what is not a small block for the thread's own bins.
///
/// # Safety
/// As for [`free`], and `lookup` is that of the pointer.
#[inline(never)]
unsafe extern "C" fn free_other(pointer: *mut u8, lookup: TagLookup<'_>) {
    let tag = Tag::of_lookup(lookup);
    // SAFETY: the block is given up, to the bin for its class. Null has no tag, and so no class.
    unsafe {
        if let Some(cache) = lookup.open() {
            if tag.is_chunks() {
                if let Some((chunk, class)) = lookup::medium(pointer, tag) {
                    return keep_medium(&cache, class, chunk);
                }
            } else if let Some(class) = tag.small_class() {
                return keep(Block::new_unchecked(pointer), cache.remote_bin(class));
            } else if let Some(class) = tag.aligned_class() {
                return keep(Block::new_unchecked(pointer), cache.bin(class));
            }
        }
        if let Some(block) = Block::new(pointer) {
            slow::free(block, lookup, UNSIZED);
        }
    }
}

/// Frees a block that was allocated with `size` and no special alignment, without looking it up.
///
/// # Safety
/// As for [`free`], and the block was last sized to be freed by [`FreedBy::Size`].
#[inline(always)]
pub(crate) unsafe fn free_exact(block: Block, size: usize) {
    // SAFETY: the block is given up, and is of the class that its size has.
    with_gate(|gate| unsafe {
        match page_map::bin_for_free(block.addr().get(), size, gate) {
            Some(bin) => keep(block, &bin),
            None => free_sized(block.as_ptr(), size),
        }
    });
}

/// As [`free`]. When checking, stops the program unless the block was asked for with `size`.
///
/// # Safety
/// As for [`free`].
#[inline(never)]
pub(crate) unsafe extern "C" fn free_sized(pointer: *mut u8, size: usize) {
    // SAFETY: the block is given up, and the lookup is its own. Null has no tag.
    with_gate(|gate| unsafe {
        let Some(lookup) = page_map::look_up(pointer.addr(), gate) else {
            return Block::new(pointer).map_or((), |block| foreign::free(block));
        };
        if let Some(bin) = lookup.own_bin() {
            return keep(Block::new_unchecked(pointer), &bin);
        }
        match Block::new(pointer).filter(|_| lookup.open().is_none()) {
            Some(block) => slow::free(block, lookup, size),
            None => free_other(pointer, lookup),
        }
    });
}

/// Makes `block` hold `size` bytes, moving it if need be. `None` leaves it as it was.
///
/// # Safety
/// `block` is live and aligned to `align`, and only the result is used if there is one.
#[inline(always)]
pub(crate) unsafe fn reallocate(
    block: Block,
    size: usize,
    align: usize,
    freed_by: FreedBy,
) -> Option<Block> {
    // Left to itself, the compiler inlines the closure in just one caller, which need not be `realloc`.
    with_gate(
        #[inline(always)]
        // SAFETY: a block that has an own bin is small, and so is the successor of a small size. The old
        // block is given up to its bin, and both hold the bytes that are copied.
        |gate| unsafe {
            if let Some(lookup) = page_map::look_up(block.addr().get(), gate)
                && let Some(bin) = lookup.own_bin()
                && align <= HEADER
                && !bin.has_on_top(block)
                && (gate.admits(size)
                    || gate
                        .counting(size)
                        .is_some_and(|it| it.countdown.passes(size)))
            {
                let class = Tag::of_lookup(lookup).small_class().unwrap_unchecked();
                if resize::small_stays(class, Request::new(size, align, false), freed_by) {
                    return Some(block);
                }
                let ample = resize::small_successor(class, size, freed_by);
                if let Some(new) = gate.small_bin(ample).pop() {
                    // A block that stays in its class has stayed, so the pop and the push are on two bins:
                    // a thread that claims the cache allows for one on each.
                    debug_assert!(SizeClass::small(ample) != Some(class));
                    // The copy comes first: once the block is in a bin, another thread may take it.
                    let bytes = class.small_size().min(size);
                    if !(1..=SHORT_COPY).contains(&bytes) {
                        return copy_and_keep(new, block, bytes, &bin);
                    }
                    copy_short(new, block, bytes);
                    return if bin.push(block) {
                        Some(new)
                    } else {
                        copy_and_keep(new, block, 0, &bin)
                    };
                }
                gate.counting(size)
                    .inspect(|cache| cache.countdown.undo(size));
            }
            reallocate_other(block, size, align, freed_by)
        },
    )
}

/// Serves a block that is in no slab and can stay as it is.
///
/// # Safety
/// As for [`reallocate`].
#[inline(never)]
unsafe extern "C" fn reallocate_other(
    block: Block,
    size: usize,
    align: usize,
    freed_by: FreedBy,
) -> Option<Block> {
    // SAFETY: the block is live, and the tag is its own.
    with_gate(|gate| unsafe {
        if gate.open().is_some() && size > SMALL_LIMIT && align <= HEADER {
            let tag = page_map::tag(block.addr().get());
            match lookup::usable_outside_slabs(block, tag) {
                Some(usable) if resize::large_stays(usable, size) => {
                    Direct::find(block, tag).inspect(|direct| direct.note_size(size, usable));
                    return Some(block);
                }
                Some(usable) if usable.min(size) < resize::LONG_COPY => {
                    return move_medium(block, size, align, freed_by);
                }
                _ => {}
            }
        }
        slow::reallocate(block, size, align, freed_by)
    })
}

/// Serves a medium block that a short copy takes to a cached one.
///
/// # Safety
/// As for [`reallocate`].
#[inline(never)]
unsafe extern "C" fn move_medium(
    block: Block,
    size: usize,
    align: usize,
    freed_by: FreedBy,
) -> Option<Block> {
    // SAFETY: the block is live, and is given up to its bin once it has been copied.
    with_gate(|gate| unsafe {
        // The pop and the push are on two bins, as a thread that claims the cache allows.
        if let Some(cache) = gate.open()
            && let Some((chunk, old)) =
                lookup::medium(block.as_ptr(), page_map::tag(block.addr().get()))
            && let Some(class) = SizeClass::medium(size).filter(|&class| class != old)
            && let Some(new) = refill::pop_medium(cache, class)
        {
            new.copy_from_nonoverlapping(block, chunk.usable().min(size));
            keep_medium(cache, old, chunk);
            return Some(new);
        }
        slow::reallocate(block, size, align, freed_by)
    })
}

/// Copies `bytes`, or a few more, with no call.
///
/// # Safety
/// Both are small blocks that hold `bytes`, which is from 1 to [`SHORT_COPY`].
#[inline(always)]
unsafe fn copy_short(to: Block, from: Block, bytes: usize) {
    let end = (bytes + STEP - 1) & !(STEP - 1);
    // SAFETY: a small block is whole steps, and each that is copied lies before `end`.
    let copy = |offset| unsafe {
        to.add(offset)
            .copy_from_nonoverlapping(from.add(offset), STEP)
    };
    copy(0);
    copy(end - STEP);
    if end > 2 * STEP {
        copy(STEP);
        copy(2 * STEP);
    }
}
