//! Where the heap meets its events.
//!
//! Every call here is made with no heap lock held and the calling thread's cache in order, so what
//! it calls may allocate and free; only [`map`] may find the heap with no memory to give.

use core::ffi::c_void;
use core::ops::Range;
use core::ptr;
use core::sync::atomic::AtomicPtr;

use super::watch::Watch;
use super::{direct, release, report};
use crate::event::heaps::{Heap, Visit};
use crate::event::{Event, Flags, Kind};
pub(super) use crate::hub::profiler::Call;
use crate::hub::profiler::Mark;
use crate::os::memory::{self, PageRange};
use crate::slab::Block;
use crate::{hub, thread};

/// Who wants to give pages back.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Caller {
    /// `malloc` and its kin.
    Allocating,
    /// `free`, `realloc`, trimming and thread exit.
    Freeing,
}

/// Introduces the heap to the process's events, once, before it hands out its first block.
pub(super) fn started() {
    static HEAP: Heap = Heap {
        next: AtomicPtr::new(ptr::null_mut()),
        report_blocks,
        each_mapping,
        catch_up,
    };
    (hub::get().attach)(&HEAP);
}

extern "C" fn report_blocks(on: bool) {
    #[cfg(feature = "record")]
    Watch::THINNED.set(on && crate::record::thinning::is_possible());
    Watch::BLOCKS.set(on);
}

unsafe extern "C" fn each_mapping(visit: Visit, context: *mut c_void) {
    // SAFETY: the caller gave that context for `visit`.
    report::each_mapping(|range| unsafe { visit(range.address(), range.end(), context) });
}

extern "C" fn catch_up() {
    direct::release_deferred();
    release::after_free(None);
}

/// False if pages must stay for now. Direct maps then wait for `direct::release_deferred`.
#[inline]
pub(super) fn may_release(caller: Caller) -> bool {
    // Code may allocate while it holds the lock that its handler takes.
    let is_heard = caller == Caller::Allocating && hub::wanted(Kind::VM_UNMAPPED);
    !is_heard && !(hub::get().puts_off)()
}

fn pages(kind: Kind, range: Range<usize>, cause: Kind) -> Event {
    Event::of_pages(kind, range, cause).with(Flags::HEAP)
}

fn announce(range: PageRange, cause: Kind, flags: Flags) -> hub::InFlight {
    hub::announce(&pages(Kind::VM_UNMAPPED, range.address()..range.end(), cause).with(flags))
}

/// Runs `call`, a call of `kind` on `range`, so that our hooks raise no second event.
fn quietly<T>(kind: Kind, range: PageRange, call: impl FnOnce() -> T) -> T {
    hub::quietly(kind, range.address(), range.length, call)
}

/// Maps pages. [`mapped`] follows for those that will hold blocks, once the heap can use them.
pub(super) fn map(hint: usize, length: usize) -> Option<PageRange> {
    hub::quietly(Kind::MMAP, hint, length, || memory::map(hint, length))
}

pub(super) fn mapped(range: PageRange) {
    hub::send(&pages(
        Kind::VM_MAPPED,
        range.address()..range.end(),
        Kind::MMAP,
    ));
}

/// # Safety
/// As for [`memory::unmap`].
pub(super) unsafe fn unmap(range: PageRange) -> bool {
    let _in_flight = announce(range, Kind::MUNMAP, Flags::NONE);
    // SAFETY: the caller's promise.
    unsafe { unmap_unused(range) }
}

/// Unmaps pages that never held a block.
///
/// # Safety
/// As for [`memory::unmap`].
pub(super) unsafe fn unmap_unused(range: PageRange) -> bool {
    // SAFETY: the caller's promise.
    quietly(Kind::MUNMAP, range, || unsafe { memory::unmap(range) })
}

/// Resizes a direct map. [`remapped`] follows for the result.
///
/// # Safety
/// As for [`memory::remap`].
pub(super) unsafe fn remap(range: PageRange, length: usize) -> Option<PageRange> {
    let _in_flight = match length < range.length {
        true => announce(range.split_at(length).1, Kind::MREMAP, Flags::NONE),
        false => announce(range, Kind::MREMAP, Flags::TENTATIVE),
    };
    // SAFETY: the caller's promise.
    quietly(Kind::MREMAP, range, || unsafe {
        memory::remap(range, length)
    })
}

/// A mapping that grew was announced as released, so all of it comes back.
pub(super) fn remapped(old: PageRange, new: PageRange) {
    if new.length > old.length {
        hub::send(&pages(
            Kind::VM_MAPPED,
            new.address()..new.end(),
            Kind::MREMAP,
        ));
    }
}

/// # Safety
/// As for [`memory::purge`].
pub(super) unsafe fn purge(range: PageRange) -> bool {
    let _in_flight = announce(range, Kind::MADVISE, Flags::NONE);
    // SAFETY: the caller's promise.
    quietly(Kind::MADVISE, range, || unsafe { memory::purge(range) })
}

/// Gives `range` advice that changes no contents, through `advise`.
pub(super) fn hint<T>(range: PageRange, advise: impl FnOnce(PageRange) -> T) -> T {
    quietly(Kind::MADVISE, range, || advise(range))
}

fn block_event(kind: Kind, block: Block, size: usize) -> Event {
    Event {
        arena: thread::cache().map_or(0, |cache| cache.arena.get().into()),
        ..Event::new(kind, block.as_ptr().cast(), size)
    }
}

/// Runs `allocate`, unless a sampling recorder wants the block. For `Watch::THINNED`.
#[inline(always)]
#[cfg_attr(not(feature = "record"), allow(unused_variables))]
pub(super) fn unless_sampled<T>(size: usize, allocate: impl FnOnce() -> Option<T>) -> Option<T> {
    #[cfg(feature = "record")]
    return crate::record::thinning::unless_sampled(size, allocate);
    #[cfg(not(feature = "record"))]
    None
}

/// Whether a sampling recorder has no use for the free of `block`. For `Watch::THINNED`.
#[inline(always)]
#[cfg_attr(not(feature = "record"), allow(unused_variables))]
pub(super) fn skips_free(block: Block) -> bool {
    #[cfg(feature = "record")]
    return crate::record::thinning::skips_free(block.addr().get());
    #[cfg(not(feature = "record"))]
    false
}

/// An allocation or a resize that will be reported begins.
#[inline]
pub(super) fn allocating() {
    hub::get().on_allocating.call();
}

/// `block` was allocated. This and the next two are called while `Watch::BLOCKS` is on.
pub(super) fn allocated(block: Block, size: usize, zeroed: bool) {
    let flags = if zeroed { Flags::ZEROED } else { Flags::NONE };
    hub::send(&block_event(Kind::ALLOC, block, size).with(flags));
}

/// `block`, of which the program could use `size` bytes, is about to be freed.
pub(super) fn freeing(block: Block, size: usize) {
    hub::send(&block_event(Kind::FREE, block, size));
}

/// `block` is about to be resized. Its event comes too late to end a named buffer in it.
pub(super) fn resizing(block: Block, size: usize) {
    Mark::Release.send(block.addr().get(), size, &[]);
}

/// `old` became `new`, which may be the same. If not, `old` is about to be freed.
pub(super) fn reallocated(old: Block, new: Block, size: usize) {
    hub::send(&Event {
        old_address: old.as_ptr().cast(),
        ..block_event(Kind::REALLOC, new, size)
    });
}
