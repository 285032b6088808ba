//! The heap's system calls on pages, each with its event.
//!
//! They are made with no heap lock held and the calling thread's cache in order, since a handler
//! may allocate and free. Our own hooks raise no second event for them.

use core::ffi::c_int;
use core::sync::atomic::{AtomicBool, Ordering::Relaxed};

use super::unmap_later;
use crate::config::Key;
use crate::event::{Event, Flags, Kind};
use crate::heap::base::counters::{COUNTERS, count};
use crate::hub;
use crate::os::memory::{self, PageRange, page_size};

/// Set if huge pages are off, and the system would give them unasked. Otherwise that setting makes no
/// call of `madvise` for them, which some seccomp filters count on.
pub(crate) static MUST_REFUSE_HUGE_PAGES: AtomicBool = AtomicBool::new(false);

/// Who wants to give pages back.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Caller {
    /// `malloc` and its kin.
    Allocating,
    /// `free`, `realloc`, trimming and thread exit.
    Freeing,
}

/// False if pages must stay for now, because the handlers of a release cannot run here.
#[inline]
pub(crate) fn may_release(caller: Caller) -> bool {
    // Code may allocate while it holds the lock that its handler takes.
    let is_heard = caller == Caller::Allocating && hub::wanted(Kind::VM_UNMAPPED);
    !is_heard && !(hub::get().puts_off)()
}

fn event(kind: Kind, range: PageRange, cause: Kind) -> Event {
    Event::of_pages(kind, range.address()..range.end(), cause).with(Flags::HEAP)
}

fn announce_release(range: PageRange, cause: Kind, flags: Flags) -> hub::InFlight {
    hub::announce(&event(Kind::VM_UNMAPPED, range, cause).with(flags))
}

/// Tells of pages that will hold blocks, once the heap can use them.
pub(crate) fn announce_mapped(range: PageRange) {
    hub::send(&event(Kind::VM_MAPPED, range, Kind::MMAP));
}

/// Tells of a mapping that [`remap`] grew. It was announced as released, so all of it comes back.
pub(crate) fn announce_grown(range: PageRange) {
    hub::send(&event(Kind::VM_MAPPED, range, Kind::MREMAP));
}

fn quietly<T>(kind: Kind, range: PageRange, call: impl FnOnce() -> T) -> T {
    count(&COUNTERS.system_calls, 1);
    hub::quietly(kind, range.address(), range.length, call)
}

/// Maps at least `bytes` of zeros, at `hint` if that is not 0 and nothing is there.
pub(crate) fn map(hint: usize, bytes: usize) -> Option<PageRange> {
    let length = bytes.checked_next_multiple_of(page_size())?;
    count(&COUNTERS.system_calls, 1);
    if are_huge_pages_allowed() {
        return hub::quietly(Kind::MMAP, hint, length, || memory::map(hint, length));
    }
    let range = hub::quietly(Kind::MMAP, hint, length, || {
        memory::map_small_pages(hint, length)
    })?;
    if MUST_REFUSE_HUGE_PAGES.load(Relaxed) {
        set_huge_pages(range, false);
    }
    Some(range)
}

/// Maps `length` bytes whose address plus `offset` is a multiple of `align`.
pub(crate) fn map_aligned(length: usize, align: usize, offset: usize) -> Option<PageRange> {
    debug_assert!((length | align | offset).is_multiple_of(page_size()));
    let whole = map(0, length.checked_add(align.saturating_sub(page_size()))?)?;
    let (before, rest) = whole.split_at((whole.address() + offset).wrapping_neg() & (align - 1));
    let (range, after) = rest.split_at(length);
    for padding in [before, after].into_iter().filter(|part| part.length > 0) {
        // SAFETY: nothing has seen the padding.
        unsafe { discard(padding) };
    }
    Some(range)
}

/// # Safety
/// The caller owns `range`, and nothing uses it again if this returns true.
pub(crate) unsafe fn unmap(range: PageRange) -> bool {
    let _in_flight = announce_release(range, Kind::MUNMAP, Flags::NONE);
    // SAFETY: the caller gives the range up.
    quietly(Kind::MUNMAP, range, || unsafe { memory::unmap(range) })
}

/// Unmaps `range`, now or later, without an event. True if it is gone now.
///
/// # Safety
/// The caller owns `range`, which is writable and not empty, and nothing uses it again.
pub(crate) unsafe fn discard(range: PageRange) -> bool {
    // SAFETY: the caller gives the range up, to the kernel or else to the list.
    unsafe {
        let is_gone = quietly(Kind::MUNMAP, range, || memory::unmap(range));
        if !is_gone {
            unmap_later::LIST.lock().push(range);
        }
        is_gone
    }
}

/// Unmaps what [`discard`] could not, up to the first range that the kernel still refuses.
pub(crate) fn retry_discards() {
    let next = || unmap_later::LIST.lock().pop();
    // SAFETY: a range that is off the list is the caller's.
    while next().is_some_and(|range| unsafe { discard(range) }) {}
}

/// Resizes a mapping, which may move if it grows.
///
/// # Safety
/// The caller owns `range`, and uses only the result if there is one.
pub(crate) unsafe fn remap(range: PageRange, length: usize) -> Option<PageRange> {
    let _in_flight = match length < range.length {
        true => announce_release(range.split_at(length).1, Kind::MREMAP, Flags::NONE),
        false => announce_release(range, Kind::MREMAP, Flags::TENTATIVE),
    };
    // SAFETY: the caller owns the range, and goes on with whichever results.
    let remap = || unsafe { memory::remap(range, length) };
    quietly(Kind::MREMAP, range, remap)
}

/// Gives the pages back with `MADV_DONTNEED`. True if they now read as zeros.
///
/// # Safety
/// The caller owns `range` and needs none of its contents.
pub(crate) unsafe fn purge(range: PageRange) -> bool {
    // SAFETY: the caller owns the range and needs none of it.
    unsafe { purge_works(range) && discard_contents(range) }
}

/// # Safety
/// As for [`purge`].
unsafe fn discard_contents(range: PageRange) -> bool {
    let _in_flight = announce_release(range, Kind::MADVISE, Flags::NONE);
    count(&COUNTERS.purges, 1);
    count(&COUNTERS.purged_bytes, range.length);
    // SAFETY: the caller owns the range and needs none of it.
    quietly(Kind::MADVISE, range, || unsafe { memory::purge(range) })
}

/// Whether purged pages read as zeros, which under some emulators they do not. One page of `range`
/// is tried until that has been seen. Trying each time would make gVisor commit 2 MiB a purge.
///
/// # Safety
/// As for [`purge`].
unsafe fn purge_works(range: PageRange) -> bool {
    static HAS_WORKED: AtomicBool = AtomicBool::new(false);
    if !HAS_WORKED.load(Relaxed) {
        // An odd page, since an emulator may skip what is not aligned to its host's larger pages.
        let skipped = (!range.address() & page_size()).min(range.length - page_size());
        let page = range.split_at(skipped).1.split_at(page_size()).0;
        // SAFETY: the page is the caller's to write and to discard.
        let works = unsafe {
            page.start.write_volatile(1);
            discard_contents(page) && page.start.read_volatile() == 0
        };
        HAS_WORKED.fetch_or(works, Relaxed);
    }
    HAS_WORKED.load(Relaxed)
}

/// Whether `TAPMALLOC_HUGE_PAGES` allows huge pages and prefaulting.
pub(crate) fn are_huge_pages_allowed() -> bool {
    Key::HugePages.get() != Some(0)
}

/// Whether the heap makes calls of `madvise` that refuse huge pages.
pub(crate) fn may_refuse_huge_pages() -> bool {
    are_huge_pages_allowed() || MUST_REFUSE_HUGE_PAGES.load(Relaxed)
}

/// Asks for transparent huge pages under `range`, or for none.
pub(crate) fn set_huge_pages(range: PageRange, wanted: bool) -> bool {
    quietly(Kind::MADVISE, range, || {
        memory::set_huge_pages(range, wanted)
    })
}

/// Faults `range` in with one call.
pub(crate) fn populate(range: PageRange) -> Result<(), c_int> {
    quietly(Kind::MADVISE, range, || memory::populate(range))
}
