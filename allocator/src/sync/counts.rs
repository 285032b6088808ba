//! Counts what happens at locks, in the build that `benches/run contention` makes and in no other.

use core::sync::atomic::{AtomicU64, Ordering::Relaxed};

/// Locks taken, locks waited for, and sleeps. `benches/measures/threads.c` finds this by name.
#[unsafe(export_name = "tapmalloc_lock_counts")]
static COUNTS: [AtomicU64; 3] = [const { AtomicU64::new(0) }; 3];

/// `is_real` is false where locking was skipped.
pub(super) fn taken(is_real: bool) {
    COUNTS[0].fetch_add(is_real.into(), Relaxed);
}

pub(super) fn waited() {
    COUNTS[1].fetch_add(1, Relaxed);
}

pub(super) fn slept() {
    COUNTS[2].fetch_add(1, Relaxed);
}
