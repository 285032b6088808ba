//! The heap's calls while the only subscriber to blocks is a recorder that samples.
//!
//! It wants one block in thousands. The others raise no event, and small ones go straight to and
//! from the thread's bins, although its gate is closed.

use super::page_map;
use super::tap;
use super::watch::Watch;
use crate::slab::class::SMALL_LIMIT;
use crate::slab::{Block, SizeClass};
use crate::thread;

/// A small block that the recorder has no use for, if the thread's bin has one.
#[inline(always)]
pub(super) fn try_allocate(size: usize) -> Option<Block> {
    if !Watch::is_thinned() || size > SMALL_LIMIT {
        return None;
    }
    let bin = thread::cache()?.bin(SizeClass::small(size));
    tap::unless_sampled(size, || bin.pop())
}

/// Frees `block`, if it is a small one that the recorder has no use for and its bin has room.
///
/// # Safety
/// `block` is live, and is not used again if this returns true.
#[inline(always)]
pub(super) unsafe fn try_free(block: Block) -> bool {
    let bin = || {
        let tag = page_map::tag(block.addr().get());
        Some(thread::cache()?.bin_for_slab(tag.class()?, tag.0))
    };
    Watch::is_thinned() && tap::skips_free(block) && bin().is_some_and(|bin| bin.push(block))
}
