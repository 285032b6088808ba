//! What each thread has to itself: a cache of free blocks, reached through one word of TLS.
//!
//! Nothing here takes a lock or moves blocks to or from an arena; `heap` does that. A reference to
//! a cache is good until its thread exits, and stays on that thread.

#![allow(unsafe_code)]

mod bin;
mod cache;
mod gate;
mod pace;
mod registry;
mod sign;

use core::cell::Cell;
use core::ptr::NonNull;

pub(crate) use self::bin::Bin;
pub(crate) use self::cache::Cache;
use self::gate::{CLOSED, Gate};
pub(crate) use self::gate::{Door, Pass};
pub(crate) use self::pace::Pace;
pub(crate) use self::registry::Registry;
pub(crate) use self::sign::Sign;
use crate::os::tls::thread_area;

#[repr(C)]
pub(crate) struct Area {
    gate: Cell<NonNull<Gate>>,
    /// Set while the thread is getting a cache, and for good once it has given it up.
    barred: Cell<bool>,
}

thread_area!(mod area: Area, first_word = CLOSED);

/// The way to the calling thread's cache.
#[inline(always)]
pub(crate) fn door() -> Door {
    // SAFETY: the first word of the area is `gate`, which is never null.
    Door(unsafe { NonNull::new_unchecked(area::first_word().cast()) })
}

/// The calling thread's cache, whether or not its gate is open.
#[inline(always)]
pub(crate) fn cache() -> Option<&'static Cache> {
    door().cache()
}

/// Gives the calling thread `cache`, or leaves it none.
pub(crate) fn set_cache(cache: Option<&'static Cache>) {
    let gate = cache.map_or(NonNull::from(&CLOSED), |cache| NonNull::from(cache).cast());
    area::with(|area| area.gate.set(gate));
}

/// Forbids or allows making a cache for the calling thread. Returns whether it was forbidden.
pub(crate) fn bar(barred: bool) -> bool {
    area::with(|area| area.barred.replace(barred))
}
