//! Offering huge pages to large blocks, which then take one fault for each 2 MiB that is touched.
//!
//! An offer makes nothing resident. The pages at a block's two ends stay small, since a header
//! lies in them, so a buffer or a stack of which little is used stays cheap. Zeroed blocks and
//! very large ones get no offer: they are how programs ask for sparse tables.

use core::ptr::NonNull;

use super::shard::Shard;
use super::tap;
use crate::arena::Span;
use crate::config::Key;
use crate::os::memory::{self, PageRange};

pub(super) const HUGE_PAGE: usize = 2 << 20;

const OFFERED: core::ops::RangeInclusive<usize> = 4 << 20..=256 << 20;
/// An offer can cost two mappings in the kernel's count, until it is withdrawn.
const MOST_OFFERS: usize = 256;

/// True if a block of `size` bytes gets an offer, unless it is zeroed.
#[inline]
pub(super) fn suit(size: usize) -> bool {
    OFFERED.contains(&size)
}

/// Offers them to a direct map whose header is written. It must stay one mapping, for `mremap`.
pub(super) fn offer_to_map(range: PageRange) {
    if are_allowed() {
        set(range, true);
    }
}

/// Offers them to the `size` bytes of `block`, a chunk's, unless nearly all of those are `used`.
#[cold]
pub(super) fn offer_to_chunk(block: NonNull<u8>, size: usize, used: Span) {
    let start = block.addr().get();
    let inner = Span::new(
        start.next_multiple_of(HUGE_PAGE),
        (start + size) & !(HUGE_PAGE - 1),
    );
    if inner.length() - used.clip(inner).length() < HUGE_PAGE || !are_allowed() {
        return;
    }
    let shard = super::shard::owner(block);
    let Some(home) = home(shard).filter(|home| home.address() <= start && inner.end <= home.end())
    else {
        return;
    };
    if shard.stock.lock().huge_offers >= MOST_OFFERS {
        withdraw(shard);
    }
    let range = home.split_at(inner.end - home.address()).0;
    set(range.split_at(inner.start - home.address()).1, true);
    // Counted last, so that a withdrawal on another thread cannot leave it standing uncounted.
    shard.stock.lock().huge_offers += 1;
}

/// Ends the offers in an arena. Otherwise the kernel would fill the holes that a purge leaves.
pub(super) fn withdraw(shard: &Shard) {
    let offers = core::mem::take(&mut shard.stock.lock().huge_offers);
    if let Some(home) = home(shard).filter(|_| offers > 0) {
        set(home, false);
    }
}

fn home(shard: &Shard) -> Option<PageRange> {
    shard.stock.lock().arena.segments().next()
}

pub(super) fn are_allowed() -> bool {
    Key::HugePages.get() != Some(0)
}

pub(super) fn set(range: PageRange, wanted: bool) -> bool {
    tap::hint(range, |range| memory::set_huge_pages(range, wanted))
}
