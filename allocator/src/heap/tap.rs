//! Where the heap meets its events.
//!
//! Every call here is made with no heap lock held and the calling thread's cache in order, so what
//! it calls may allocate and free; only [`map`] may find the heap with no memory to give.

use crate::os::memory::{self, PageRange};
use crate::slab::Block;

/// Who wants to give pages back.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Caller {
    /// `malloc` and its kin.
    Allocating,
    /// `free`, `realloc`, trimming and thread exit.
    Freeing,
}

/// The heap is about to hand out its first block.
pub(super) fn started() {}

/// False if pages must stay for now. Direct maps then wait for `direct::release_deferred`.
#[inline]
pub(super) fn may_release(_caller: Caller) -> bool {
    true
}

/// Maps pages. [`mapped`] follows for those that will hold blocks, once the heap can use them.
pub(super) fn map(hint: usize, length: usize) -> Option<PageRange> {
    memory::map(hint, length)
}

pub(super) fn mapped(_range: PageRange) {}

/// # Safety
/// As for [`memory::unmap`].
pub(super) unsafe fn unmap(range: PageRange) -> bool {
    // SAFETY: the caller's promise.
    unsafe { memory::unmap(range) }
}

/// Unmaps pages that never held a block.
///
/// # Safety
/// As for [`memory::unmap`].
pub(super) unsafe fn unmap_unused(range: PageRange) -> bool {
    // SAFETY: the caller's promise.
    unsafe { memory::unmap(range) }
}

/// Resizes a direct map. [`mapped`] follows for the result.
///
/// # Safety
/// As for [`memory::remap`].
pub(super) unsafe fn remap(range: PageRange, length: usize) -> Option<PageRange> {
    // SAFETY: the caller's promise.
    unsafe { memory::remap(range, length) }
}

/// # Safety
/// As for [`memory::purge`].
pub(super) unsafe fn purge(range: PageRange) -> bool {
    // SAFETY: the caller's promise.
    unsafe { memory::purge(range) }
}

/// Purges pages that never held a block.
///
/// # Safety
/// As for [`memory::purge`].
pub(super) unsafe fn purge_unused(range: PageRange) -> bool {
    // SAFETY: the caller's promise.
    unsafe { memory::purge(range) }
}

/// `block` was allocated. This and the next two are called while `Watch::BLOCKS` is on.
pub(super) fn allocated(_block: Block, _size: usize, _zeroed: bool) {}

/// `block` is about to be freed.
pub(super) fn freeing(_block: Block) {}

/// `old` became `new`, which may be the same. If not, `old` is about to be freed.
pub(super) fn reallocated(_old: Block, _new: Block, _size: usize) {}
