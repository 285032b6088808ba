//! Sums of what is rare enough to count with an atomic addition.

use core::sync::atomic::{AtomicU64, Ordering::Relaxed};

use tapmalloc_trace::live::Counters;

pub(crate) static COUNTERS: Counters = Counters {
    frees: AtomicU64::new(0),
    spare_bytes: AtomicU64::new(0),
    purges: AtomicU64::new(0),
    purged_bytes: AtomicU64::new(0),
    system_calls: AtomicU64::new(0),
};

#[inline]
pub(crate) fn count(counter: &AtomicU64, amount: usize) {
    counter.fetch_add(amount as u64, Relaxed);
}
