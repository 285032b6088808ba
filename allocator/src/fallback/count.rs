//! Counting one thread's allocations, for tests.
//!
//! While any scope is open, each thread keeps running totals. A scope reports how far they moved.

#[path = "../api/count/allocations.rs"]
mod allocations;

use core::cell::Cell;
use core::hint::black_box;
use core::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::boxed::Box;

pub use self::allocations::Allocations;

/// How many scopes are open. A thread needs to see only its own, so no ordering is required.
static SCOPES: AtomicUsize = AtomicUsize::new(0);

std::thread_local! {
    // Where a thread-local needs memory, `std` takes it from `System` and not from us.
    #[allow(clippy::missing_const_for_thread_local, reason = "it is const; wrong on Android")]
    static TOTALS: Cell<Allocations> = const { Cell::new(Allocations { blocks: 0, bytes: 0, frees: 0 }) };
}

/// Adds to the calling thread's totals, if anyone may be counting.
#[inline]
pub(super) fn note(more: Allocations) {
    #[cold]
    fn add(more: Allocations) {
        // It fails while the thread exits, when it has no scope.
        _ = TOTALS.try_with(|totals| totals.update(|totals| totals.plus(more)));
    }
    if SCOPES.load(Relaxed) != 0 {
        add(more);
    }
}

/// Runs `work`, and counts what the calling thread allocates and frees meanwhile.
///
/// Other threads do not count, so tests may run side by side. Scopes may nest.
///
/// # Panics
/// If the program does not allocate from tapmalloc, where it could only count zero.
#[track_caller]
pub fn count_allocations<T>(work: impl FnOnce() -> T) -> (T, Allocations) {
    let _scope = Scope::open();
    let before = TOTALS.get();
    drop(black_box(Box::new(0_u8)));
    // Taking the trial off again hides it from an outer scope.
    assert!(
        TOTALS.replace(before) != before,
        "allocations cannot be counted: make tapmalloc::Tapmalloc the #[global_allocator]"
    );
    let result = work();
    let after = TOTALS.get();
    let counts = Allocations {
        blocks: after.blocks.wrapping_sub(before.blocks),
        bytes: after.bytes.wrapping_sub(before.bytes),
        frees: after.frees.wrapping_sub(before.frees),
    };
    (result, counts)
}

struct Scope;

impl Scope {
    fn open() -> Self {
        SCOPES.fetch_add(1, Relaxed);
        Self
    }
}

impl Drop for Scope {
    fn drop(&mut self) {
        SCOPES.fetch_sub(1, Relaxed);
    }
}
