//! Pointers that are not this heap's: glibc's blocks go back to glibc, and all else is stopped.
//!
//! Such blocks come from the loader after a takeover, from libraries that were bound to libc's own
//! symbols, and from the time before this library was loaded. They stay glibc's when resized, since
//! whoever made them may yet free them there. In a program that links another allocator, that one
//! gets them all instead.

use crate::displaced::Displaced;
use crate::fault::Fault;
use crate::glibc::{self, Owner};
use crate::hub;
use crate::os::errno;
use crate::slab::Block;

fn owner_of(block: Block) -> Owner {
    let owner = glibc::owner_of(block.as_ptr().cast());
    owner.unwrap_or_else(|| Fault::InvalidPointer.stop(block.addr().get()))
}

/// # Safety
/// As for C's `free`.
#[cold]
#[inline(never)]
pub(super) unsafe fn free(block: Block) {
    if let Some(other) = Displaced::get() {
        // SAFETY: the block is that allocator's, and the caller gives it up.
        return errno::preserve(|| unsafe { (other.free)(block.as_ptr().cast()) });
    }
    // SAFETY: the block is glibc's, and the caller gives it up.
    errno::preserve(|| unsafe { glibc::free(block.as_ptr().cast(), owner_of(block).free) });
}

/// # Safety
/// As for C's `realloc`. `allocate` gives a block of this heap with `size` bytes.
#[cold]
#[inline(never)]
pub(super) unsafe fn reallocate(
    block: Block,
    size: usize,
    allocate: &impl Fn() -> Option<Block>,
) -> Option<Block> {
    if let Some(other) = Displaced::get() {
        // SAFETY: the block is that allocator's, and the caller goes on with the result.
        let resize = || unsafe { (other.realloc)(block.as_ptr().cast(), size) };
        return Block::new(errno::preserve(resize).cast());
    }
    let (owner, raw) = (owner_of(block), block.as_ptr().cast());
    // SAFETY: the block is glibc's, and both hold the bytes that are copied.
    unsafe {
        if (hub::get().in_handler)() {
            // glibc must not be entered now, so this one block does change hands.
            let moved = allocate()?;
            moved.copy_from_nonoverlapping(block, glibc::usable_size(raw).min(size));
            glibc::free(raw, owner.free);
            return Some(moved);
        }
        let resize = || glibc::announced(raw, || (owner.realloc)(raw, size));
        Block::new(errno::preserve(resize).cast())
    }
}

/// # Safety
/// As for C's `malloc_usable_size`.
#[cold]
#[inline(never)]
pub(super) unsafe fn usable_size(block: Block) -> usize {
    if let Some(other) = Displaced::get() {
        // SAFETY: the block is that allocator's.
        return unsafe { (other.usable_size)(block.as_ptr().cast()) };
    }
    owner_of(block);
    // SAFETY: the block is glibc's.
    unsafe { glibc::usable_size(block.as_ptr().cast()) }
}
