//! What the other allocators' functions ask of a block, beyond what the malloc family does.

use core::ffi::{c_char, c_void};
use core::ptr;

use tapmalloc::internal::c;

pub(super) type Block = *mut c_void;

/// What every block is aligned to.
const MALLOC_ALIGN: usize = 16;

/// Keeps the compiler from merging a function with its exported twin, whose name may lead to a wrapper.
#[inline(always)]
fn unexported() {
    // SAFETY: the assembly is a comment.
    unsafe { core::arch::asm!("/* neighbours */", options(nomem, nostack, preserves_flags)) }
}

// The next four are out of line, since scores of functions call them.

#[inline(never)]
pub(super) extern "C" fn malloc(size: usize) -> Block {
    unexported();
    c::malloc(size)
}

/// # Safety
/// As for C's `free`.
#[inline(never)]
pub(super) unsafe extern "C" fn free(block: Block) {
    unexported();
    // SAFETY: the block is null or live, and the caller gives it up.
    unsafe { c::free(block) }
}

/// # Safety
/// As for C's `realloc`.
#[inline(never)]
pub(super) unsafe extern "C" fn realloc(block: Block, size: usize) -> Block {
    unexported();
    // SAFETY: the block is null or live, and the caller goes on with the result.
    unsafe { c::realloc(block, size) }
}

/// # Safety
/// `block` is null or live.
#[inline(never)]
pub(super) unsafe extern "C" fn usable_size(block: Block) -> usize {
    unexported();
    // SAFETY: the block is null or live.
    unsafe { c::malloc_usable_size(block) }
}

/// A new block, or null. If `is_zeroed`, all its usable bytes are zero: growing it with zeros relies
/// on that, since only the program knows where its own bytes end.
#[inline(never)]
pub(super) fn allocate(size: usize, align: usize, is_zeroed: bool) -> Block {
    if !is_zeroed {
        return c::aligned_alloc(align, size);
    }
    let block = c::calloc_aligned(align, size);
    // SAFETY: the block is null or new.
    unsafe { zero_from(block, size) }
}

/// Makes `block` hold `size` bytes, aligned to a power of two. Null leaves it as it was.
///
/// # Safety
/// `block` is a live one of ours, and only the result is used if that is not null.
pub(super) unsafe fn resize(block: Block, size: usize, align: usize, is_zeroed: bool) -> Block {
    // SAFETY: the block is live until it is resized or moved.
    unsafe {
        let usable = usable_size(block);
        // The heap could keep an alignment itself, but only by passing one through every `realloc`.
        let new = if align <= MALLOC_ALIGN {
            realloc(block, size.max(1))
        } else if block.addr() & (align - 1) == 0 && (usable / 2..=usable).contains(&size) {
            block
        } else {
            // With room to spare, so that growing by small steps does not copy each time.
            let spare = if size > usable { usable / 4 } else { 0 };
            let ample = allocate(size.max(usable.min(size) + spare), align, false);
            match ample.is_null() {
                true => move_to(allocate(size, align, false), block),
                false => move_to(ample, block),
            }
        };
        match is_zeroed {
            true => zero_from(new, usable.min(size)),
            false => new,
        }
    }
}

/// Unless `new` is null, copies as much of `old` as fits and frees that. Returns `new`.
///
/// # Safety
/// Both are live blocks, of either heap, and `old` is given up if `new` is not null.
#[inline(never)]
pub(super) unsafe fn move_to(new: Block, old: Block) -> Block {
    if !new.is_null() {
        // SAFETY: both hold the bytes that are copied, and the old one is given up.
        unsafe {
            let size = usable_size(old).min(usable_size(new));
            new.copy_from_nonoverlapping(old, size);
            free(old);
        }
    }
    new
}

/// # Safety
/// `block` is null, or is live with at least `start` bytes.
unsafe fn zero_from(block: Block, start: usize) -> Block {
    if !block.is_null() {
        // SAFETY: the bytes up to the usable size are the block's.
        unsafe {
            block
                .byte_add(start)
                .write_bytes(0, usable_size(block) - start)
        };
    }
    block
}

/// A copy of at most `limit` bytes of `text`, or null.
///
/// # Safety
/// `text` is null, or readable up to its first zero or for `limit` bytes.
pub(super) unsafe fn duplicate(text: *const c_char, limit: usize) -> Block {
    if text.is_null() {
        return ptr::null_mut();
    }
    // SAFETY: reading stops at the first zero or at the limit, and the copy has room for one more.
    unsafe {
        let length = (0..limit)
            .take_while(|&index| *text.add(index) != 0)
            .count();
        let copy = malloc(length + 1).cast::<c_char>();
        if !copy.is_null() {
            copy.copy_from_nonoverlapping(text, length);
            copy.add(length).write(0);
        }
        copy.cast()
    }
}

/// How many bytes a request for `size` is sure to get; 0 if it is sure to fail.
///
/// That is no more than it asks for. A block that `realloc` leaves in place may have less than its
/// size class would suggest, and under `TAPMALLOC_CHECK` any block has.
pub(super) fn promised(size: usize) -> usize {
    isize::try_from(size).map_or(0, |_| size)
}
