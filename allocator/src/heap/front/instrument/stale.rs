//! Clears new blocks while the leak check is on.
//!
//! A new block has the bytes of the last one in its place, which a scan would take for the program's pointers.

use core::sync::atomic::Ordering::Relaxed;

use crate::heap::base::Mode;
use crate::hub;
use crate::slab::Block;

/// A larger block is asked for as zeros, since the heap knows which of its pages are.
pub(super) const LARGEST_CLEARED: usize = 64 << 10;
const PIECE: usize = 4096;
/// The start of a block, where the heap links its free ones.
const HEAD: usize = 256;

/// Whether a block of this size is to be cleared whole. With 0, whether anything is to be cleared.
#[inline(always)]
pub(super) fn must_go(size: usize) -> bool {
    Mode::EVENTS.is_on() && size < hub::get().largest_cleared.load(Relaxed)
}

/// Clears `block` from `start` to `end`. It writes to no page that is all zeros, as an untouched one is.
/// Of a stretch that is too long to clear whole, it clears the start.
///
/// # Safety
/// Those bytes are the block's, and the program has no use for what is in them.
#[inline(never)]
pub(super) unsafe fn clear(block: Block, mut start: usize, mut end: usize) {
    if !must_go(end.saturating_sub(start)) {
        end = end.min(start + HEAD);
    }
    while start < end {
        // SAFETY: each piece lies within the block.
        unsafe {
            let first = block.add(start);
            let length = (PIECE - first.addr().get() % PIECE).min(end - start);
            let words = first.cast::<[u64; 8]>();
            let is_zero = |index| {
                words
                    .add(index)
                    .read_volatile()
                    .iter()
                    .fold(0, |all, it| all | it)
                    == 0
            };
            if length < PIECE || !(0..PIECE / 64).all(is_zero) {
                first.write_bytes(0, length);
            }
            start += length;
        }
    }
}
