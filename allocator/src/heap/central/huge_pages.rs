//! Offering huge pages to large blocks, which then take one fault for each 2 MiB that is touched.
//!
//! A block that is touched here and there would pay 2 MiB a place, so an offer needs evidence: the
//! program has written its last large block all over, or one that it has just freed. That earns *credit*
//! for the next blocks, which bounds what a wrong guess can cost. Zeroed blocks get no offer, since they
//! are how programs ask for sparse tables. An offer ends with its block.

use core::sync::atomic::Ordering::Relaxed;
use core::sync::atomic::{AtomicU64, AtomicUsize};

use super::prefault::{HUGE_PAGE, TOO_LARGE};
use crate::chunk::{Chunk, Span};
use crate::heap::base::role;
use crate::heap::vm::{density, pages};
use crate::os::memory::PageRange;
use crate::os::process::coarse_milliseconds;

/// Smaller blocks hold too few whole huge pages.
pub(crate) const LEAST: usize = TOO_LARGE;
/// Credit is at most this, or twice the block that earned it, and lasts this many milliseconds.
const MOST_CREDIT: usize = 64 << 20;
const CREDIT_LASTS: u64 = 1500;
/// An offer to a chunk costs two mappings in the kernel's count.
const MOST_OFFERS: usize = 256;

static CREDIT: AtomicUsize = AtomicUsize::new(0);
static EARNED_AT: AtomicU64 = AtomicU64::new(0);
/// The last block that asked for credit. It is only ever read through the kernel. Its address is
/// inverted, so that a leak check does not take it for a pointer.
static LAST_START: AtomicUsize = AtomicUsize::new(0);
static LAST_LENGTH: AtomicUsize = AtomicUsize::new(0);
static OFFERS: AtomicUsize = AtomicUsize::new(0);

/// Learns from the pages of a block that is about to be freed or resized.
///
/// # Safety
/// As for [`density::is_dense`].
pub(crate) unsafe fn learn_from(range: PageRange, may_be_protected: bool) {
    if range.length >= LEAST / 2 && pages::are_huge_pages_allowed() {
        // SAFETY: the range is the caller's, and readable unless it may be protected.
        let is_dense = unsafe { density::is_dense(range, may_be_protected) };
        learn(range.length, is_dense);
    }
}

fn learn(length: usize, is_dense: bool) {
    let most = usize::from(is_dense) * MOST_CREDIT.max(2 * length);
    CREDIT.store((credit() + 4 * length).min(most), Relaxed);
    EARNED_AT.store(coarse_milliseconds(), Relaxed);
    LAST_LENGTH.store(0, Relaxed);
}

fn credit() -> usize {
    let is_fresh = coarse_milliseconds() < EARNED_AT.load(Relaxed) + CREDIT_LASTS;
    usize::from(is_fresh) * CREDIT.load(Relaxed)
}

/// Takes credit for `bytes` of untouched memory in `block`, if there is as much. If there is not, the
/// block before it may have been written since, as in a program that only grows.
fn spend(block: Span, bytes: usize) -> bool {
    let start = !LAST_START.swap(!block.start, Relaxed);
    let length = LAST_LENGTH.load(Relaxed);
    if credit() < bytes && length > 0 && pages::are_huge_pages_allowed() {
        let last = Span::new(start, start.saturating_add(length));
        if density::seem_written(&[last], false) {
            learn(length, true);
        }
    }
    LAST_LENGTH.store(block.length(), Relaxed);
    let left = |credit: usize| credit.checked_sub(bytes);
    credit() >= bytes && CREDIT.fetch_update(Relaxed, Relaxed, left).is_ok()
}

/// Offers them to the direct map of `block`, which has `untouched` bytes. It must stay one mapping, for
/// `mremap`. `had_offer` says whether it had one before it grew. Returns whether it has one now.
pub(crate) fn offer_to_map(
    range: PageRange,
    block: usize,
    untouched: usize,
    had_offer: bool,
) -> bool {
    let is_wanted = range.length >= LEAST && spend(Span::new(block, range.end()), untouched);
    if is_wanted != had_offer {
        pages::set_huge_pages(range, is_wanted);
    }
    is_wanted
}

/// The whole huge pages of a chunk. Those at its ends stay small, since its neighbours share them.
fn inner(chunk: Chunk) -> Span {
    let end = (chunk.address() + chunk.size()) & !(HUGE_PAGE - 1);
    Span::new(chunk.block().addr().get().next_multiple_of(HUGE_PAGE), end)
}

/// Offers them to a chunk, unless nearly all of it is `touched` already.
///
/// # Safety
/// The caller has `chunk`, which has no offer.
#[inline]
pub(crate) unsafe fn offer_to_chunk(chunk: Chunk, touched: Span) {
    if chunk.size() < LEAST || OFFERS.load(Relaxed) >= MOST_OFFERS {
        return;
    }
    let untouched = inner(chunk).length() - touched.clip(inner(chunk)).length();
    if let Some(range) = chunk
        .pages_in(inner(chunk))
        .filter(|_| untouched >= HUGE_PAGE && spend(chunk.block_span(), untouched))
    {
        debug_assert!(chunk.role() == role::PLAIN);
        OFFERS.fetch_add(1, Relaxed);
        pages::set_huge_pages(range, true);
        // SAFETY: the chunk is the caller's, and now has an offer.
        unsafe { chunk.set_role(role::HUGE_PAGES) };
    }
}

/// Learns from a chunk that is about to be freed or resized, and ends its offer. Otherwise the kernel
/// would give huge pages to the next blocks there, and fill the holes that a purge leaves.
///
/// # Safety
/// The caller has `chunk`.
#[inline]
pub(crate) unsafe fn before_change(chunk: Chunk) {
    if chunk.size() < LEAST / 2 {
        return;
    }
    // SAFETY: the chunk is the caller's, and an arena's memory is never protected when it is freed.
    unsafe {
        chunk
            .pages_in(chunk.block_span())
            .into_iter()
            .for_each(|range| learn_from(range, false));
        if chunk.role() == role::HUGE_PAGES {
            chunk
                .pages_in(inner(chunk))
                .map(|range| pages::set_huge_pages(range, false));
            OFFERS.fetch_sub(1, Relaxed);
            chunk.set_role(role::PLAIN);
        }
    }
}
