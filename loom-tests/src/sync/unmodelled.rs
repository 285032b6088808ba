//! The real slot over plain atomics, for the page map, whose leaves start as zero pages.

#[allow(dead_code, clippy::duplicate_mod)]
#[path = "../../../allocator/src/sync/slot.rs"]
mod slot;

use std::sync::atomic;

pub(crate) use self::slot::Slot;

macro_rules! really_const {
    ($visibility:vis fn $($rest:tt)*) => { $visibility const fn $($rest)* };
}

use really_const as const_fn;
