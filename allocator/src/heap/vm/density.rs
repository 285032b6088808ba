//! Telling pages that a program has written from those that it never touched, by what they hold.
//!
//! Reading an untouched page maps the kernel's page of zeros, and makes nothing resident. So a page
//! that holds anything else has been written, and one that holds zeros needs no clearing.

use core::slice;

use crate::chunk::Span;
use crate::os::futex;
use crate::os::memory::{PageRange, page_size};

/// So many pages are looked at, and a range is dense if all but one have been written.
const SAMPLES: usize = 8;

/// # Safety
/// The caller owns `page`, and may read it.
unsafe fn is_written(page: PageRange) -> bool {
    // SAFETY: a page is whole cache lines.
    let lines =
        unsafe { slice::from_raw_parts(page.start.cast::<[u64; 8]>().as_ptr(), page.length / 64) };
    (lines.iter()).any(|line| line.iter().fold(0, |bits, word| bits | word) != 0)
}

/// Whether nearly all of `range` has been written. If it `may_be_protected`, as a mapping that is
/// about to be unmapped may, the kernel is asked before each page is read.
///
/// # Safety
/// The caller owns `range`, and may read it unless it `may_be_protected`.
pub(crate) unsafe fn is_dense(range: PageRange, may_be_protected: bool) -> bool {
    let count = range.length / page_size();
    // The ends are left out, where programs put headers and guard pages.
    let sample = |step: usize| {
        let index = golden(step, count);
        range
            .split_at(index * page_size())
            .1
            .split_at(page_size())
            .0
    };
    let is_readable = |page: &PageRange| !may_be_protected || futex::is_readable(page.address());
    // SAFETY: each page is the caller's, and readable.
    let is_unwritten = |page: &PageRange| !is_readable(page) || unsafe { !is_written(*page) };
    (1..=SAMPLES)
        .map(sample)
        .filter(is_unwritten)
        .nth(1)
        .is_none()
}

/// Whether live blocks seem to be mostly written, going by a few words. The kernel reads those, so it
/// does no harm if the program is writing them, or has protected or freed them. It takes less
/// to say so if the blocks before them `were_written`.
pub(crate) fn seem_written(blocks: &[Span], were_written: bool) -> bool {
    const WORDS: usize = 16;
    // Half of the words in ordinary data are zeros.
    let least = if were_written { 4 } else { 6 };
    let total: usize = blocks.iter().map(|block| block.length()).sum();
    let place = |step: usize| {
        let mut offset = golden(step, total);
        blocks.iter().find_map(|block| {
            let within = (offset < block.length()).then_some((block.start, offset));
            offset = offset.wrapping_sub(block.length());
            within
        })
    };
    let is_written = |(start, offset): (usize, usize)| {
        // A loop that only faults a block in writes at whole pages from its start. The first of
        // those tells nothing, since even a barely used block has it written.
        let stride = offset & !(page_size() - 1);
        futex::is_not_zero(start + offset) || stride > 0 && futex::is_not_zero(start + stride)
    };
    let mut written = 0;
    for step in 1..=WORDS {
        written += usize::from(place(step).is_some_and(is_written));
        if written >= least || written + WORDS - step < least {
            break;
        }
    }
    written >= least
}

/// A number below `count`. Steps of the golden ratio fall in with no stride that a program might use.
fn golden(step: usize, count: usize) -> usize {
    (((step * 2_654_435_769 % (1 << 32)) as u128 * count as u128) >> 32) as usize
}

/// Zeroes the pages of `range` that have been written, and leaves the others untouched.
///
/// # Safety
/// The caller owns `range`, and needs none of its contents.
pub(crate) unsafe fn clear_written(mut range: PageRange) {
    let size = page_size();
    while range.length > 0 {
        let page = |offset| range.split_at(offset).1.split_at(size).0;
        // SAFETY: each page is the caller's. Those in a row are cleared with one call.
        unsafe {
            let offsets = (0..range.length).step_by(size);
            let written = offsets
                .take_while(|&offset| is_written(page(offset)))
                .count()
                * size;
            range.start.write_bytes(0, written);
            range = range.split_at(written + size).1;
        }
    }
}
