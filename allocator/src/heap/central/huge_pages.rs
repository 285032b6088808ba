//! Offering huge pages to large blocks, which then take one fault for each 2 MiB that is touched.
//!
//! An offer makes nothing resident. The pages at a block's two ends stay small, since a header
//! lies in them, so a buffer or a stack of which little is used stays cheap. Zeroed blocks and
//! very large ones get no offer: they are how programs ask for sparse tables.

use core::ops::RangeInclusive;

use super::arena::Arena;
use super::prefault::{HUGE_PAGE, is_allowed, set_huge_pages};
use super::table;
use crate::chunk::Span;
use crate::os::memory::PageRange;
use crate::slab::Block;

const OFFERED: RangeInclusive<usize> = 4 << 20..=256 << 20;
/// An offer can cost two mappings in the kernel's count, until it is withdrawn.
const MOST_OFFERS: usize = 256;

/// Offers them to a direct map whose header is written. It must stay one mapping, for `mremap`.
pub(crate) fn offer_to_map(range: PageRange) {
    if OFFERED.contains(&range.length) && is_allowed() {
        set_huge_pages(range, true);
    }
}

/// Offers them to the `size` bytes of `block`, a chunk's, unless nearly all of those are `used`.
#[inline]
pub(crate) fn offer_to_chunk(block: Block, size: usize, used: Span) {
    if OFFERED.contains(&size) && is_allowed() {
        let start = block.addr().get();
        let end = (start + size) & !(HUGE_PAGE - 1);
        let inner = Span::new(start.next_multiple_of(HUGE_PAGE), end);
        if inner.length() - used.clip(inner).length() >= HUGE_PAGE {
            offer(table::owner(block), inner);
        }
    }
}

#[cold]
fn offer(arena: &Arena, span: Span) {
    let holds = |main: &PageRange| main.address() <= span.start && span.end <= main.end();
    let Some(main) = main_segment(arena).filter(holds) else {
        return;
    };
    if arena.state.lock().huge_page_offers >= MOST_OFFERS {
        withdraw(arena);
    }
    let range = main.split_at(span.end - main.address()).0;
    set_huge_pages(range.split_at(span.start - main.address()).1, true);
    // Counted last, so that a withdrawal on another thread cannot leave it standing uncounted.
    arena.state.lock().huge_page_offers += 1;
}

/// Ends the offers in an arena. Otherwise the kernel would fill the holes that a purge leaves.
pub(crate) fn withdraw(arena: &Arena) {
    let offers = core::mem::take(&mut arena.state.lock().huge_page_offers);
    if let Some(main) = main_segment(arena).filter(|_| offers > 0) {
        set_huge_pages(main, false);
    }
}

fn main_segment(arena: &Arena) -> Option<PageRange> {
    arena.state.lock().chunks.segments().next()
}
