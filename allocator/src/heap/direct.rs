//! Direct maps: very large blocks, each in a mapping of its own.
//!
//! A header before the block records the mapping, and the page map marks the block's exact
//! address, so no other pointer leads to a header. A block is at least [`LEAST`] bytes long, which
//! keeps two of them from starting in one granule.

use core::cell::Cell;
use core::ptr::NonNull;
use core::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use super::base::counters::{COUNTERS, count};
use super::base::{Request, Tag};
use super::central::{huge_pages, retention};
use super::vm::page_map::{self, Reserve};
use super::vm::pages::{self, Caller};
use crate::config::Key;
use crate::fault::Fault;
use crate::os::memory::{PageRange, page_size};
use crate::os::process::coarse_milliseconds;
use crate::os::tls::thread_area;
use crate::slab::Block;
use crate::sync::{Lock, modelled_static};

/// The least block, and so the least threshold.
pub(crate) const LEAST: usize = 64 << 10;
const FIRST_THRESHOLD: usize = 1 << 20;
/// Freeing a mapping up to this size raises the threshold past it, as in glibc.
const ADAPTS_AT_ONCE: usize = 32 << 20;
/// Larger ones, up to this size, do so when [`REPEATS`] are freed within a second of each other.
const ADAPTS_TO_REPEATS: usize = 1 << 30;
const REPEATS: u8 = 4;
/// A quarter of the kernel's usual limit on mappings.
const MOST_MAPS: usize = 16384;
/// The block's offset in its mapping, unless its alignment asks for more.
const OFFSET: usize = 64;

/// The threshold, once it has risen.
static ADAPTED: AtomicUsize = AtomicUsize::new(0);

/// The odd multiplier of the seals in headers. It is set before any block is mapped.
pub(crate) static SEAL_KEY: AtomicUsize = AtomicUsize::new(1);

modelled_static! {
    /// Held while a block's tag changes, so that holding it keeps every tagged header mapped.
    // SAFETY: the totals are plain numbers.
    pub(crate) static TOTALS: Lock<Totals> = Lock::new(unsafe { core::mem::zeroed() });
}

/// The direct maps that exist, and the most that ever did.
#[derive(Clone, Copy)]
#[repr(C)]
pub(crate) struct Totals {
    pub(crate) count: usize,
    pub(crate) bytes: usize,
    pub(crate) most_count: usize,
    pub(crate) most_bytes: usize,
    repeats: u8,
    last_repeat: u64,
}

#[repr(C)]
struct Header {
    /// The pages at its end that were added for later growth, and not asked for since.
    spare: usize,
    /// Not 0 while the mapping has an offer of huge pages.
    has_offer: usize,
    range: PageRange,
    /// Gives away a header that something has written over.
    seal: usize,
    /// The next mapping whose release has been put off.
    next: Option<Direct>,
}

// The mappings that this thread has freed and could not release yet.
thread_area!(mod deferred: Cell<Option<Direct>>);

/// The block of a direct map.
#[derive(Clone, Copy)]
#[repr(transparent)]
pub(crate) struct Direct(Block);

/// Blocks of this size or more are mapped directly.
#[inline]
pub(crate) fn threshold() -> usize {
    let adapted = || ADAPTED.load(Relaxed).max(FIRST_THRESHOLD);
    (Key::MmapThreshold.get()).map_or_else(adapted, |size| size.max(LEAST))
}

/// Maps a zeroed block. `None` if the kernel refuses, or if there are too many already.
#[cold]
pub(crate) fn allocate(request: Request) -> Option<Block> {
    let Request { size, align, .. } = request;
    if TOTALS.lock().count >= Key::MmapMax.get().unwrap_or(MOST_MAPS) {
        return None;
    }
    let offset = align.max(OFFSET).min(page_size());
    let length = length_for(offset, size)?;
    let range = pages::map_aligned(length, align.max(page_size()), offset & !(page_size() - 1))?;
    if !page_map::cover(range.address() + offset) {
        // SAFETY: nothing has seen the range.
        unsafe { pages::discard(range) };
        return None;
    }
    // SAFETY: the range is ours, covered, and longer than `offset`.
    let block = unsafe { register(range, offset) };
    if !request.zeroed {
        Direct(block).offer_huge_pages(length, false);
    }
    pages::announce_mapped(range);
    Some(block)
}

fn length_for(offset: usize, size: usize) -> Option<usize> {
    (size.max(LEAST).checked_add(offset)?).checked_next_multiple_of(page_size())
}

/// Writes the header and makes the block known.
///
/// # Safety
/// The caller owns `range`, and the page map covers the block at `offset` in it.
unsafe fn register(range: PageRange, offset: usize) -> Block {
    debug_assert!(offset >= size_of::<Header>() && offset + LEAST <= range.length);
    let header = Header {
        range,
        seal: seal(range),
        next: None,
        has_offer: 0,
        spare: 0,
    };
    // SAFETY: `offset` is within the range, with room for a header before it.
    let block = unsafe { range.start.add(offset) };
    // SAFETY: that room is the caller's.
    unsafe { Direct(block).header().write(header) };
    let mut totals = TOTALS.lock();
    // SAFETY: no other direct map has its block in this granule.
    unsafe { page_map::set(block.addr().get(), 1, Tag::direct(block.addr().get())) };
    (totals.count, totals.bytes) = (totals.count + 1, totals.bytes + range.length);
    totals.most_count = totals.most_count.max(totals.count);
    totals.most_bytes = totals.most_bytes.max(totals.bytes);
    block
}

fn seal(range: PageRange) -> usize {
    let mixed = !range.address() ^ range.length.rotate_left(32);
    mixed.wrapping_mul(SEAL_KEY.load(Relaxed))
}

impl Direct {
    /// `block`, if its granule's `tag` says that it is that of a direct map.
    ///
    /// # Safety
    /// `tag` is from the page map, and the block stays mapped while the result is used.
    #[inline]
    pub(crate) unsafe fn find(block: Block, tag: Tag) -> Option<Self> {
        tag.is_direct_at(block.addr().get()).then_some(Self(block))
    }

    fn header(self) -> NonNull<Header> {
        // SAFETY: the header is in the block's mapping.
        unsafe { self.0.cast::<Header>().sub(1) }
    }

    /// The mapping, unless the header is damaged.
    #[inline(always)]
    fn checked_range(self) -> Option<PageRange> {
        // SAFETY: a `Direct` has a header. It is read as words, which any bytes are valid for.
        let [_, _, start, length, sealed] = unsafe { self.header().cast::<[*mut u8; 5]>().read() };
        let (start, length) = (NonNull::new(start)?, length.addr());
        Some(PageRange { start, length }).filter(|&range| seal(range) == sealed.addr())
    }

    fn range(self) -> PageRange {
        (self.checked_range()).unwrap_or_else(|| Fault::DamagedHeader.stop(self.0.addr().get()))
    }

    pub(crate) fn usable(self) -> usize {
        self.range().end() - self.0.addr().get()
    }

    /// As [`usable`](Self::usable), unless the header is damaged.
    #[inline(always)]
    pub(crate) fn checked_usable(self) -> Option<usize> {
        Some(self.checked_range()?.end() - self.0.addr().get())
    }

    /// Notes that the block has been resized to `size`, which it holds as it is.
    #[inline]
    pub(crate) fn note_size(self, size: usize, usable: usize) {
        // SAFETY: a `Direct` has a header, which is for whoever has the block.
        if unsafe { self.header().as_ref().spare } > usable - size {
            self.set_spare(usable - size);
        }
    }

    #[cold]
    fn set_spare(self, bytes: usize) {
        let new = bytes & !(page_size() - 1);
        // SAFETY: a `Direct` has a header, which is for whoever has the block.
        let old = unsafe { core::mem::replace(&mut (*self.header().as_ptr()).spare, new) };
        count(&COUNTERS.spare_bytes, new.wrapping_sub(old));
    }

    /// See [`huge_pages::offer_to_map`].
    fn offer_huge_pages(self, untouched: usize, had_offer: bool) {
        let has_offer =
            huge_pages::offer_to_map(self.range(), self.0.addr().get(), untouched, had_offer);
        // SAFETY: a `Direct` has a header, which is for whoever has the block.
        unsafe { (*self.header().as_ptr()).has_offer = has_offer.into() };
    }

    /// Makes the block unknown, and returns its mapping.
    fn unregister(self) -> PageRange {
        let (range, address) = (self.range(), self.0.addr().get());
        self.set_spare(0);
        let mut totals = TOTALS.lock();
        if page_map::tag(address) != Tag::direct(address) {
            Fault::DoubleFree.stop(address);
        }
        // SAFETY: the tag is this block's, and without one nothing leads to it.
        unsafe { page_map::set(address, 1, Tag::NONE) };
        (totals.count, totals.bytes) = (totals.count - 1, totals.bytes - range.length);
        range
    }

    /// # Safety
    /// The program has given the block up.
    #[cold]
    pub(crate) unsafe fn free(self) {
        let range = self.unregister();
        // SAFETY: the mapping is ours now. The program may have left guard pages in it.
        unsafe { huge_pages::learn_from(range, true) };
        raise_threshold(range.length);
        deferred::with(|first| {
            // SAFETY: the mapping is ours until it is released.
            unsafe { (*self.header().as_ptr()).next = first.replace(Some(self)) }
        });
        if pages::may_release(Caller::Freeing) {
            unmap_deferred();
        }
    }

    /// Makes the block hold `size` bytes. A mapping that grows may move, and takes some room to
    /// spare so that small steps cost linear time. `None` leaves the block as it was.
    ///
    /// # Safety
    /// The caller has the block, and uses only the result if there is one.
    #[cold]
    pub(crate) unsafe fn resize(self, size: usize) -> Option<Block> {
        let offset = self.0.addr().get() - self.range().address();
        let (length, before) = (length_for(offset, size)?, self.range().length);
        if length == before {
            return Some(self.0);
        }
        let mut reserve = Reserve::new().filter(|_| pages::may_release(Caller::Freeing))?;
        let ample = length_for(offset, before + before / 8);
        let ample = ample.filter(|&ample| before < length && length < ample);
        let old = self.unregister();
        // SAFETY: the mapping is ours, and whichever range results is registered again.
        unsafe {
            let had_offer = self.header().as_ref().has_offer != 0;
            huge_pages::learn_from(old, true);
            let new = (ample.and_then(|ample| pages::remap(old, ample)))
                .or_else(|| pages::remap(old, length));
            let range = new.unwrap_or(old);
            reserve.cover(range.address() + offset);
            let block = register(range, offset);
            if before < range.length {
                Self(block).set_spare(range.length - length);
                Self(block).offer_huge_pages(range.length - before, had_offer);
                pages::announce_grown(range);
            } else {
                (*Self(block).header().as_ptr()).has_offer = had_offer.into();
            }
            new.map(|_| block)
        }
    }
}

/// A program that frees a block of `length` will likely want another, and faulting its pages in
/// again costs more than all else. So such blocks come from the arenas from now on.
fn raise_threshold(length: usize) {
    if length > ADAPTS_AT_ONCE {
        let now = coarse_milliseconds();
        let mut totals = TOTALS.lock();
        let is_repeat = now < core::mem::replace(&mut totals.last_repeat, now) + 1000;
        totals.repeats = (u8::from(is_repeat) * totals.repeats).saturating_add(1);
        if totals.repeats < REPEATS || length > ADAPTS_TO_REPEATS {
            return;
        }
    }
    ADAPTED.fetch_max(length + 1, Relaxed);
    retention::note_purged(length);
}

/// Unmaps what this thread has freed so far; not what handlers free meanwhile, which could go on
/// for ever. One that the kernel refuses loses its pages now, and is tried again next time.
pub(crate) fn unmap_deferred() {
    pages::retry_discards();
    let mut next = deferred::with(Cell::take);
    while let Some(direct) = next {
        let range = direct.range();
        // SAFETY: a deferred mapping is ours, and its header is not used once it is unmapped.
        unsafe {
            next = direct.header().as_ref().next;
            if !pages::unmap(range) {
                pages::purge(range.split_at(page_size()).1);
                pages::discard(range);
            }
        }
    }
}

/// Calls `visit` with each direct map, or with the address of its block if the header is damaged.
/// No lock is held during a call.
pub(crate) fn each(mut visit: impl FnMut(Result<PageRange, usize>)) {
    if TOTALS.lock().count == 0 {
        return;
    }
    for (granule, tag) in page_map::granules() {
        let Some(address) = tag.direct_offset().map(|offset| granule + offset) else {
            continue;
        };
        let totals = TOTALS.lock();
        let block = NonNull::new(core::ptr::with_exposed_provenance_mut(address));
        // SAFETY: holding the lock keeps every tagged header mapped.
        let found = block.and_then(|block| unsafe { Direct::find(block, page_map::tag(address)) });
        let range = found.map(|direct| direct.checked_range().ok_or(address));
        drop(totals);
        range.into_iter().for_each(&mut visit);
    }
}
