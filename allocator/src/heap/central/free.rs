//! Freeing to the arenas.

use core::mem::MaybeUninit;
use core::ptr;

use super::arena::Arena;
use super::{huge_pages, table};
use crate::chunk::Chunk;
use crate::fault::Fault;
use crate::heap::vm::page_map;
use crate::slab::{Block, SizeClass};

/// So few blocks are not worth sorting by their arenas.
const FEW: usize = 8;
/// Arenas lie further apart than this, unless the kernel has put one elsewhere than was asked.
const APART: usize = 64 << 20;

/// Returns `blocks` to their arenas. With a `sender`, those of other arenas than that may be left
/// in a transfer cache; without, all go into their slabs and merge.
///
/// # Safety
/// Each block is a free one of `class`, and is in no cache afterwards.
#[inline(never)]
pub(crate) unsafe fn blocks(class: SizeClass, mut blocks: &mut [Block], sender: Option<&Arena>) {
    while !blocks.is_empty() {
        let before = blocks.len();
        // SAFETY: the blocks are free ones of their class, and only those left are passed on.
        unsafe {
            blocks = to_first_owner(class, blocks, sender);
            // Each pass looks at all that are left, so each must take a fair share.
            if blocks.len() > FEW + before / 3 * 2 {
                return to_many_owners(class, blocks, sender);
            }
        }
    }
}

/// Frees those of `blocks` that have the same owner as the first, and returns the others.
///
/// # Safety
/// As for [`blocks`].
#[inline(never)]
unsafe fn to_first_owner<'a>(
    class: SizeClass,
    blocks: &'a mut [Block],
    sender: Option<&Arena>,
) -> &'a mut [Block] {
    let Some(&first) = blocks.first() else {
        return blocks;
    };
    let arena = table::owner(first);
    // A cache bin may hold blocks that another class lent it.
    let actual = page_map::tag(first.addr().get()).class();
    let actual = actual.filter(|actual| actual.stands_in_for(class));
    let transfers = sender.is_some_and(|own| !ptr::eq(own, arena)) && arena.threads() > 0;
    // SAFETY: the blocks are free ones of their class, and each goes to one place.
    let left = arena.free_with(|state| unsafe {
        match transfers && state.put_transferred(class, blocks) {
            true => 0,
            false => state.free_own(actual.unwrap_or(class), blocks),
        }
    });
    if left == blocks.len() {
        // Its own arena has no slab of this class there: it was freed before, or as another size.
        Fault::DoubleFree.stop(first.addr().get());
    }
    blocks.get_mut(..left).unwrap_or_default()
}

/// As [`blocks`], in time that does not grow with the number of arenas. Each arena has a stretch of
/// addresses, so sorting brings its blocks together.
///
/// # Safety
/// As for [`blocks`].
#[inline(never)]
unsafe fn to_many_owners(class: SizeClass, blocks: &mut [Block], sender: Option<&Arena>) {
    blocks.sort_unstable();
    for mut group in blocks.chunk_by_mut(|low, high| high.addr().get() - low.addr().get() < APART) {
        while !group.is_empty() {
            // SAFETY: the blocks are free ones of their class, and only those left are passed on.
            group = unsafe { to_first_owner(class, group, sender) };
        }
    }
}

/// # Safety
/// `chunk` is in use, and is not used again.
#[inline]
pub(crate) unsafe fn chunk(chunk: Chunk) {
    // SAFETY: the chunk is this arena's, and is given up.
    unsafe {
        huge_pages::before_change(chunk);
        table::owner(chunk.block()).free_with(|state| state.chunks.free(chunk));
    }
}

/// # Safety
/// `block` came from [`allocate::internal`](super::allocate::internal), and is not used again.
pub(crate) unsafe fn internal(block: Block) {
    // SAFETY: the block is an internal one of this arena, and is given up.
    unsafe { table::owner(block).state.lock().free_internal(block) }
}

/// Empties the transfer caches of an arena, and frees their storage.
pub(crate) fn drain_transfer_caches(arena: &Arena) {
    // Few, since a thread on musl may have a stack of 2 KiB.
    let mut slots = [MaybeUninit::uninit(); 64];
    let mut state = arena.state.lock();
    for class in SizeClass::all() {
        // Others may add blocks meanwhile; those are for the next time.
        for _ in 0..state.transferred(class).len().div_ceil(slots.len()) {
            let taken = state.take_transferred(class, &mut slots);
            drop(state);
            // SAFETY: they are free blocks of the class, which have just left their cache.
            unsafe { blocks(class, taken, None) };
            state = arena.state.lock();
        }
        state.free_transfer_storage(class);
    }
}
