//! `process_madvise`, which takes its ranges from an array.
//!
//! The kernel takes discarding advice only for the caller's own process, so the descriptor needs
//! no look: for any other process the call fails, and too much has been reported.

use core::ops::Range;

use super::call::Arguments;
use super::chain::{Function, is_known};
use super::effects::discards;
use super::observe::send_released;
use crate::event::{self, Flags, Kind, Release, deferred, pages};
use crate::hub::Known;
use crate::os::others;

/// Makes the call that came in through `function` with `invoke`, after announcing its releases.
pub(super) fn observe(
    function: &Function,
    arguments: Arguments,
    invoke: impl FnOnce(*const ()) -> isize,
) -> isize {
    let [_, array, count, advice, ..] = arguments;
    // No `madvise` has the address of this array and this count.
    let known = Known::new(Kind::MADVISE, array, count);
    let mut release = Release::NONE;
    if discards(advice as i32) && event::wanted(Kind::VM_UNMAPPED) && !is_known(known) {
        deferred::begin_call();
        let mut all = 0..0;
        each_range(array, count, |range| all = pages::hull(all.clone(), range));
        release = Release::begin(all);
        each_range(array, count, |range| {
            send_released(range, Kind::MADVISE, Flags::NONE);
        });
    }
    let result = function.pass_on(known, invoke);
    release.end();
    result
}

/// Stops where the kernel would refuse the array. Where it cannot be read safely, any page may go.
fn each_range(array: usize, count: usize, mut visit: impl FnMut(Range<usize>)) {
    const BATCH: usize = 32;
    if count > libc::UIO_MAXIOV as usize {
        return;
    }
    for first in (0..count).step_by(BATCH) {
        let mut batch = [[0; 2]; BATCH];
        let batch = &mut batch[..BATCH.min(count - first)];
        let address = array.wrapping_add(first * size_of::<libc::iovec>());
        match others::read_words(address, batch.as_flattened_mut()) {
            Ok(()) => {}
            Err(libc::EFAULT) => return,
            Err(_) => return visit(pages::covering(0, usize::MAX)),
        }
        for &mut [start, length] in batch {
            visit(pages::covering(start, length));
        }
    }
}
