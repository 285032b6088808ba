//! The counts of one kind of call, as a histogram that any thread may add to.

use core::sync::atomic::{AtomicU64, Ordering::Relaxed};

use crate::hub::profiler::Figures;

/// Each doubling has 2 to this power buckets, so a bucket is at most 1/32 of its values wide.
const PRECISION: u32 = 5;
const BUCKETS: usize = bucket(u64::MAX) + 1;

/// Zeros are a tally of no calls.
pub(super) struct Tally {
    total: AtomicU64,
    maximum: AtomicU64,
    buckets: [AtomicU64; BUCKETS],
}

const fn bucket(count: u64) -> usize {
    let dropped = (count | 1).ilog2().saturating_sub(PRECISION);
    ((dropped as usize) << PRECISION) + (count >> dropped) as usize
}

fn least_in(bucket: usize) -> u64 {
    let dropped = (bucket >> PRECISION).saturating_sub(1);
    ((bucket - (dropped << PRECISION)) as u64) << dropped
}

impl Tally {
    pub(super) fn add(&self, count: u64) {
        self.total.fetch_add(count, Relaxed);
        if count > self.maximum.load(Relaxed) {
            self.maximum.fetch_max(count, Relaxed);
        }
        self.buckets[bucket(count)].fetch_add(1, Relaxed);
    }

    pub(super) fn figures(&self) -> Figures {
        let events = self.buckets.iter().map(|calls| calls.load(Relaxed)).sum();
        Figures {
            events,
            total: self.total.load(Relaxed),
            median: self.at_rank(events.div_ceil(2)),
            percentile_99: self.at_rank(events - events / 100),
            maximum: self.maximum.load(Relaxed),
        }
    }

    /// The count of the call with this rank, from 1 for the least.
    #[inline(never)]
    pub(super) fn at_rank(&self, rank: u64) -> u64 {
        let mut seen = 0;
        let found = self.buckets.iter().position(|calls| {
            seen += calls.load(Relaxed);
            seen >= rank
        });
        least_in(found.unwrap_or(0))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_bucket_is_exact_up_to_64_and_then_within_a_32nd() {
        for count in (0..5000)
            .chain((12..64).flat_map(|bit| [(1 << bit) - 1, 1 << bit]))
            .chain([u64::MAX])
        {
            let error = count - least_in(bucket(count));
            assert!(error <= if count <= 64 { 0 } else { count / 32 }, "{count}");
        }
    }

    #[test]
    fn the_figures_of_known_counts() {
        // SAFETY: zeros are a valid tally.
        let tally: Tally = unsafe { core::mem::zeroed() };
        (1..=50)
            .chain(1..=49)
            .chain([1001])
            .for_each(|count| tally.add(count));
        let expected = Figures {
            events: 100,
            total: 3501,
            median: 25,
            percentile_99: 50,
            maximum: 1001,
        };
        assert_eq!(tally.figures(), expected);
    }
}
