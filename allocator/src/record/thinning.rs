//! Lets this copy's heap leave out the block events that sampling would drop anyway.
//!
//! This only saves time: the handler samples whatever reaches it, with the same countdown.

use core::ptr;
use core::sync::atomic::AtomicPtr;
use core::sync::atomic::Ordering::{Acquire, Release};

use super::sampled::Sampled;
use super::thread::current;
use crate::event::{self, Kind};

/// The picked blocks of the latest session. A fork has its parent's until its first event.
static SAMPLED: AtomicPtr<Sampled> = AtomicPtr::new(ptr::null_mut());

pub(super) fn begin(sampled: &'static Sampled) {
    SAMPLED.store(ptr::from_ref(sampled).cast_mut(), Release);
}

/// Whether nobody but a sampling recorder listens to blocks.
pub(crate) fn is_possible() -> bool {
    !SAMPLED.load(Acquire).is_null() && event::subscribers(Kind::BLOCKS) == 1
}

/// Runs `allocate`, unless a block of `size` is to be picked. What it returns needs no event.
#[inline(always)]
pub(crate) fn unless_sampled<T>(size: usize, allocate: impl FnOnce() -> Option<T>) -> Option<T> {
    current::with(|thread| {
        let block = thread.countdown.count(size, allocate)?;
        thread.gap.set(true);
        Some(block)
    })
}

/// Whether the block at `address`, which is about to be freed, surely was not picked.
#[inline(always)]
pub(crate) fn skips_free(address: usize) -> bool {
    // SAFETY: it is null, or a set that lasts for good.
    let skips =
        unsafe { SAMPLED.load(Acquire).as_ref() }.is_some_and(|set| !set.may_contain(address));
    if skips {
        current::with(|thread| thread.gap.set(true));
    }
    skips
}
