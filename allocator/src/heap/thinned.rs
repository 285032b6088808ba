//! The heap's calls while the only subscriber to blocks is a recorder that samples.
//!
//! It wants one block in thousands. The others raise no event, and small ones go straight to and
//! from the thread's bins, although its gate is closed.

use super::resize::{self, Fit};
use super::route::Wish;
use super::tag::Tag;
use super::watch::Watch;
use super::{flush, page_map, tap};
use crate::arena::chunk::HEADER;
use crate::slab::class::SMALL_LIMIT;
use crate::slab::{Block, SizeClass};
use crate::thread::{self, Pass};

/// A small block that the recorder has no use for, if the thread's bin has one.
#[inline(always)]
pub(super) fn try_allocate(size: usize) -> Option<Block> {
    if !Watch::is_thinned() || size > SMALL_LIMIT {
        return None;
    }
    let bin = thread::cache()?.bin(SizeClass::small(size));
    tap::unless_sampled(size, || bin.pop())
}

/// Frees `block`, if it is a small one that the recorder has no use for and the thread's own bin
/// has room. `pass` is from a closed gate.
///
/// # Safety
/// `block` is live, and is not used again if this returns `Some`.
#[inline(always)]
pub(super) unsafe fn try_free(block: Block, pass: Pass) -> Option<()> {
    let bin = Watch::is_thinned().then(|| pass.as_if_open()?.own_bin())??;
    (tap::skips_free(block) && bin.push(block)).then_some(())
}

/// Resizes a small block to a small size, if the recorder has no use for either.
///
/// # Safety
/// As for [`resize::reallocate`].
#[inline(always)]
pub(super) unsafe fn try_reallocate(block: Block, wish: Wish, fit: Fit) -> Option<Block> {
    if !Watch::is_thinned() || wish.align > HEADER {
        return None;
    }
    let pass = page_map::present(block.addr().get(), thread::door())?.as_if_open()?;
    let (bin, class) = (pass.own_bin()?, Tag::behind(pass.sign).class()?);
    if bin.has_on_top(block) || !tap::skips_free(block) {
        return None;
    }
    let new = tap::unless_sampled(wish.size, || {
        if resize::small_stays(class, wish, fit) {
            return Some(block);
        }
        let ample = resize::small_successor(class, wish.size, fit);
        let class = (ample <= SMALL_LIMIT).then(|| SizeClass::small(ample))?;
        pass.cache()?.bin(class).pop()
    })?;
    if new != block {
        // SAFETY: both blocks hold these bytes, and the caller gives the old one up.
        unsafe {
            new.copy_from_nonoverlapping(block, class.small_size().min(wish.size));
            flush::keep(block, &bin);
        }
    }
    Some(new)
}
