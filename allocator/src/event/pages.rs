//! Ranges of addresses as events report them: rounded out to pages, and never wrapping.

use core::ops::Range;
use core::ptr;

use super::{Event, Kind};
use crate::os::memory::page_size;

/// The pages that `size` bytes at `address` touch. Empty if `size` is 0.
#[inline]
pub(crate) fn covering(address: usize, size: usize) -> Range<usize> {
    if size == 0 {
        return 0..0;
    }
    let mask = page_size() - 1;
    address & !mask..address.saturating_add(size).saturating_add(mask) & !mask
}

/// The least range that holds both.
#[inline]
pub(crate) fn hull(one: Range<usize>, other: Range<usize>) -> Range<usize> {
    match (one.is_empty(), other.is_empty()) {
        (true, _) => other,
        (_, true) => one,
        _ => one.start.min(other.start)..one.end.max(other.end),
    }
}

impl Event {
    /// A `VM_MAPPED` or `VM_UNMAPPED` event that a call of kind `cause` raises.
    #[inline]
    pub(crate) fn of_pages(kind: Kind, range: Range<usize>, cause: Kind) -> Self {
        let address = ptr::with_exposed_provenance_mut(range.start);
        Self {
            cause,
            ..Self::new(kind, address, range.len())
        }
    }
}
