//! The heap's calls, and their fast paths.
//!
//! A small `malloc` and `free` together may take 39 instructions, checks and events included; a
//! test counts them. They take no lock, do no atomic read-modify-write and need no stack frame:
//! whatever else there is to do is a tail call. That is why those callees are `extern "C"`, which
//! tells the compiler that they do not unwind.
//!
//! A call that fails sets `errno` to `ENOMEM`; no other changes it.

use super::flush::keep;
use super::found::Found;
use super::resize::{self, Fit};
use super::route::{self, Wish};
use super::tag::Tag;
use super::watch::Watch;
use super::{checked, flush, foreign, found, lifecycle, page_map, refill, thinned};
use crate::arena::chunk::HEADER;
use crate::fault::Fault;
use crate::os::errno;
use crate::slab::class::{CLASS_LIMIT, GRANULE, SMALL_LIMIT};
use crate::slab::{Block, SizeClass};
use crate::thread::{self, Bin, Pass};

/// Stands for the size of a block when the caller of `free` gave none.
const UNSIZED: usize = usize::MAX;

/// Takes a small block from the thread's bin, if there is one.
#[inline(always)]
pub(crate) fn try_allocate(size: usize) -> Option<Block> {
    thread::door().bin_for_size(size)?.pop()
}

#[inline(always)]
pub(crate) fn allocate(size: usize) -> Option<Block> {
    try_allocate(size).or_else(|| allocate_middle(size))
}

#[inline(never)]
extern "C" fn allocate_middle(size: usize) -> Option<Block> {
    try_allocate_middle(size).or_else(|| allocate_other(size))
}

#[inline(never)]
extern "C" fn allocate_other(size: usize) -> Option<Block> {
    thinned::try_allocate(size)
        .or_else(|| checked::allocate(size))
        .or_else(|| allocate_slowly(size, HEADER, false))
}

#[inline(always)]
fn try_allocate_middle(size: usize) -> Option<Block> {
    let is_middle = size > SMALL_LIMIT && size <= CLASS_LIMIT;
    let class = is_middle.then(|| SizeClass::middle(size))?;
    refill::pop_middle(thread::door().open()?, class)
}

#[inline(always)]
pub(crate) fn allocate_zeroed(size: usize) -> Option<Block> {
    match try_allocate(size).or_else(|| try_allocate_middle(size)) {
        // SAFETY: the block has that many bytes. `memset` returns it, which makes a tail call.
        Some(block) => Block::new(unsafe { libc::memset(block.as_ptr().cast(), 0, size) }.cast()),
        None => allocate_slowly(size, HEADER, true),
    }
}

/// Allocates with an alignment that is a power of two.
#[inline(always)]
pub(crate) fn allocate_aligned(size: usize, align: usize) -> Option<Block> {
    // A size that wraps to 0 finds the bin that is always empty.
    try_allocate(size.wrapping_add(align - 1) & !(align - 1))
        .or_else(|| allocate_slowly(size, align, false))
}

#[inline(never)]
pub(crate) extern "C" fn allocate_slowly(size: usize, align: usize, zeroed: bool) -> Option<Block> {
    let wish = Wish {
        size,
        align,
        zeroed,
    };
    // This starts the heap, and with it the watches.
    lifecycle::cache();
    match Watch::current() {
        Some(watch) => watch.allocate(wish),
        None => route::allocate(wish),
    }
    .or_else(fail)
}

#[cold]
fn fail() -> Option<Block> {
    errno::set(libc::ENOMEM);
    None
}

/// # Safety
/// `pointer` is null or a live block, and is not used again.
#[inline(always)]
pub(crate) unsafe fn free(pointer: *mut u8) {
    let Some(pass) = page_map::present(pointer.addr(), thread::door()) else {
        // SAFETY: the caller's promise.
        return unsafe { free_slowly(pointer, UNSIZED) };
    };
    // SAFETY: the caller's promise; and null has no tag, so it has no bin.
    unsafe {
        match pass.own_bin() {
            Some(bin) => keep(Block::new_unchecked(pointer), &bin),
            None => free_other(pointer, pass),
        }
    }
}

/// Frees a block that was allocated with `size` and no special alignment, without looking it up.
///
/// # Safety
/// As for [`free`], and the block was last sized with [`Fit::Exact`].
#[inline(always)]
pub(crate) unsafe fn free_exact(block: Block, size: usize) {
    // SAFETY: the caller's promise.
    unsafe {
        match thread::door().bin_for_size(size) {
            Some(bin) => keep(block, &bin),
            None => free_sized(block.as_ptr(), size),
        }
    }
}

/// As [`free`]. When checking, stops the program unless the block was asked for with `size`.
///
/// # Safety
/// As for [`free`].
#[inline(never)]
pub(crate) unsafe extern "C" fn free_sized(pointer: *mut u8, size: usize) {
    // SAFETY: the caller's promise.
    unsafe {
        match thread::door().open().is_some() || Watch::is_thinned() {
            true => free(pointer),
            false => free_slowly(pointer, size),
        }
    }
}

/// Frees what is not a small block for the thread's own bins.
///
/// # Safety
/// As for [`free`], with what the thread's gate made of the pointer's tag.
#[inline(never)]
unsafe extern "C" fn free_other(pointer: *mut u8, pass: Pass) {
    let tag = Tag::behind(pass.sign);
    // SAFETY: the caller's promise; and null has no tag, so it is neither small nor middle.
    unsafe {
        let Some(cache) = pass.open() else {
            return free_diverted(pointer, pass);
        };
        if let Some(class) = tag.class() {
            keep(Block::new_unchecked(pointer), cache.outbound(class));
        } else if let Some(block) = Block::new(pointer) {
            match found::middle(block, tag) {
                Some((chunk, class)) => flush::keep_middle(cache, class, chunk),
                None => free_block_slowly(block, UNSIZED),
            }
        }
    }
}

/// # Safety
/// As for [`free_other`], when the gate was closed.
#[inline(never)]
unsafe extern "C" fn free_diverted(pointer: *mut u8, pass: Pass) {
    if let Some(block) = Block::new(pointer) {
        // SAFETY: the caller's promise.
        unsafe {
            (thinned::try_free(block, pass).or_else(|| checked::free(block, pass)))
                .unwrap_or_else(|| free_block_slowly(block, UNSIZED))
        }
    }
}

/// Frees a block that the program says has `size` bytes.
///
/// # Safety
/// As for [`free`].
#[inline(always)]
unsafe fn free_slowly(pointer: *mut u8, size: usize) {
    if let Some(block) = Block::new(pointer) {
        // SAFETY: the caller's promise.
        unsafe { free_block_slowly(block, size) }
    }
}

/// # Safety
/// As for [`free`].
#[inline(never)]
unsafe extern "C" fn free_block_slowly(block: Block, size: usize) {
    // SAFETY: the caller's promise.
    unsafe {
        match (Found::at(block, Fault::DoubleFree), Watch::current()) {
            (Some(found), Some(watch)) => {
                watch.free(block, found, (size != UNSIZED).then_some(size))
            }
            (Some(found), None) => route::free(lifecycle::cache(), block, found),
            (None, _) => foreign::free(block),
        }
    }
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
    fit: Fit,
) -> Option<Block> {
    let (wish, door) = (
        Wish {
            size,
            align,
            zeroed: false,
        },
        thread::door(),
    );
    // SAFETY: the caller's promise, and both blocks hold the bytes that are copied.
    unsafe {
        if let Some(pass) = page_map::present(block.addr().get(), door)
            && let Some(bin) = pass.own_bin()
            && let Some(class) = Tag::behind(pass.sign).class()
            && align <= HEADER
            && !bin.has_on_top(block)
        {
            if resize::small_stays(class, wish, fit) {
                return Some(block);
            }
            let ample = resize::small_successor(class, size, fit);
            if let Some(new) = door.bin_for_size(ample).and_then(|bin| bin.pop()) {
                let bytes = class.small_size().min(size);
                if !bin.push(block) {
                    return copy_and_keep(new, block, bytes, &bin);
                }
                // A block in a bin is left as it is, so the copy can come last, as a tail call.
                return Block::new(
                    libc::memcpy(new.as_ptr().cast(), block.as_ptr().cast(), bytes).cast(),
                );
            }
        }
        reallocate_slowly(block, size, align, fit)
    }
}

/// # Safety
/// Both blocks hold `bytes`, and `old` is given up as for [`keep`].
#[cold]
#[inline(never)]
unsafe extern "C" fn copy_and_keep(
    new: Block,
    old: Block,
    bytes: usize,
    bin: &Bin,
) -> Option<Block> {
    // SAFETY: the caller's promise.
    unsafe {
        new.copy_from_nonoverlapping(old, bytes);
        keep(old, bin);
    }
    Some(new)
}

/// # Safety
/// As for [`reallocate`].
#[inline(never)]
unsafe extern "C" fn reallocate_slowly(
    block: Block,
    size: usize,
    align: usize,
    fit: Fit,
) -> Option<Block> {
    let wish = Wish {
        size,
        align,
        zeroed: false,
    };
    // SAFETY: the caller's promise.
    unsafe {
        if let Some(new) = thinned::try_reallocate(block, wish, fit) {
            return Some(new);
        }
        match (Found::at(block, Fault::UseOfFreed), Watch::current()) {
            (Some(found), Some(watch)) => watch.reallocate(block, found, wish, fit),
            (Some(found), None) => {
                if let (Found::Small(class, tag), Some(cache)) = (found, thread::cache())
                    && cache.bin_for_slab(class, tag.0).has_on_top(block)
                {
                    Fault::UseOfFreed.stop(block.addr().get());
                }
                resize::reallocate(block, found, wish, fit)
            }
            (None, _) => foreign::reallocate(block, size),
        }
    }
    .or_else(fail)
}

/// # Safety
/// `block` is live.
#[inline]
pub(crate) unsafe fn usable_size(block: Block) -> usize {
    // SAFETY: the caller's promise.
    unsafe {
        match (Found::at(block, Fault::UseOfFreed), Watch::current()) {
            (Some(found), Some(watch)) => watch.inspect(block, found, Fault::UseOfFreed),
            (Some(found), None) => found.usable(),
            (None, _) => foreign::usable_size(block),
        }
    }
}

/// True if `address` is in an arena, or is that of a direct map's block. Any address will do.
pub(crate) fn owns(address: usize) -> bool {
    let tag = page_map::tag(address);
    tag.class().is_some() || tag.is_chunks() || tag.direct_offset() == Some(address % GRANULE)
}
