//! How far `shmdt` reaches, which it does not say itself.
//!
//! The list of mappings always tells, but is long, and a process with threads starts one more to
//! read it. So the size of a new attachment is kept as a hint, which the kernel confirms in one call.

use core::ffi::c_int;
use core::ops::Range;
use core::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use crate::event::pages::covering;
use crate::os::{maps, others};

const HINT_BITS: u32 = 7;

/// The start and end of recent attachments. A race or a collision only costs a hint.
static HINTS: [[AtomicUsize; 2]; 1 << HINT_BITS] =
    [const { [const { AtomicUsize::new(0) }; 2] }; _];

fn hint_for(address: usize) -> &'static [AtomicUsize; 2] {
    const GOLDEN_RATIO: usize = 0x9e37_79b9_7f4a_7c15;
    &HINTS[address.wrapping_mul(GOLDEN_RATIO) >> (usize::BITS - HINT_BITS)]
}

/// Notes that `segment` has been attached at `address`.
#[inline(never)]
pub(super) fn note(address: usize, segment: c_int) {
    let pages = covering(address, others::shared_size(segment).unwrap_or(0));
    let [start, end] = hint_for(address);
    start.store(pages.start, Relaxed);
    end.store(pages.end, Relaxed);
}

/// What is left of the segment that was attached at `address`; without `/proc`, all above it.
pub(super) fn attached_at(address: usize) -> Range<usize> {
    let [start, end] = hint_for(address).each_ref().map(|it| it.swap(0, Relaxed));
    if start == address && maps::is_one_segment(start..end) {
        return start..end;
    }
    let mut end = address;
    let known = maps::each_mapping(&mut |mapping| {
        if mapping.is_segment && mapping.range.start.wrapping_sub(mapping.offset) == address {
            end = end.max(mapping.range.end);
        }
    });
    covering(address, if known { end } else { usize::MAX } - address)
}
