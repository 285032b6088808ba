//! The calling thread's own cache.

use core::cell::Cell;
use core::ptr::NonNull;

use super::cache::Cache;
use super::gate::{CLOSED, Gate};
use super::gate_ref::GateRef;
use crate::os::tls::thread_area;

#[repr(C)]
pub(crate) struct Area {
    gate: Cell<NonNull<Gate>>,
    /// Set while the thread is getting a cache, and for good once it has given it up.
    is_cache_forbidden: Cell<bool>,
}

thread_area!(mod area: Area, first_word = CLOSED);

/// Lends `work` the gate of the calling thread, which is closed if the thread has no cache.
#[inline(always)]
pub(crate) fn with_gate<T>(work: impl FnOnce(GateRef<'_>) -> T) -> T {
    // SAFETY: the gate is not used past this call.
    work(unsafe { current() })
}

/// # Safety
/// The result is not used past the caller's own return, which is how long [`set_cache`] lets it live.
#[inline(always)]
unsafe fn current<'a>() -> GateRef<'a> {
    // SAFETY: the first word of the area is `gate`: `CLOSED`, or the head of the thread's cache.
    unsafe { GateRef::new(NonNull::new_unchecked(area::first_word().cast())) }
}

/// Lends `work` the calling thread's cache, whether or not its gate is open.
#[inline(always)]
pub(crate) fn with_cache<T>(work: impl FnOnce(Option<&Cache>) -> T) -> T {
    // SAFETY: the cache is not used past this call.
    work(unsafe { current() }.cache())
}

/// Gives the calling thread `cache`, or leaves it none.
///
/// # Safety
/// No other thread has `cache`. It stays valid until it is replaced, and until each [`with_gate`]
/// and [`with_cache`] that found it has returned.
pub(crate) unsafe fn set_cache(cache: Option<NonNull<Cache>>) {
    let gate = cache.map_or(Gate::of_no_cache(), NonNull::cast);
    area::with(|area| area.gate.set(gate));
}

/// Forbids or allows making a cache for the calling thread. Returns whether it was forbidden.
pub(crate) fn forbid_cache(forbidden: bool) -> bool {
    area::with(|area| area.is_cache_forbidden.replace(forbidden))
}
