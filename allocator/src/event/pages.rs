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
    let mask = mask();
    address & !mask..address.saturating_add(size).saturating_add(mask) & !mask
}

/// The start and length of the same pages, in fewer steps. `None` if there are none, or if either
/// argument is beyond all address space.
#[inline(always)]
pub(crate) fn covering_low(address: usize, size: usize) -> Option<(usize, usize)> {
    let (more, mask) = (size.wrapping_sub(1), mask());
    let start = address & !mask;
    ((address | more) >> 60 == 0).then(|| (start, ((address + more) | mask) - start + 1))
}

/// x86-64 has one size of page, so a hooked call is spared the asking.
#[inline(always)]
fn mask() -> usize {
    match cfg!(target_arch = "x86_64") {
        true => 4095,
        false => page_size() - 1,
    }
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn both_ways_to_round_agree() {
        let page = page_size();
        let edges = [0, 1, page - 1, page, page + 1, 1 << 48, 1 << 60, usize::MAX];
        for (address, size) in edges.iter().flat_map(|&it| edges.map(|size| (it, size))) {
            let is_low = address < 1 << 60 && (1..=1 << 60).contains(&size);
            let found = covering_low(address, size).map(|(start, length)| start..start + length);
            assert_eq!(found, is_low.then(|| covering(address, size)));
        }
    }
}
