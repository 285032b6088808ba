//! Picks blocks by bytes, and remembers which, so that their frees are recorded too.
//!
//! The gaps between sample points are exponential, so each block is picked independently, with a
//! probability that depends on its size alone. The reader weights it by the inverse.

use core::cell::{Cell, UnsafeCell};
use core::sync::atomic::{AtomicU32, Ordering::Relaxed};

use super::reserve;
use crate::os::file::Failure;
use crate::sync::Lock;

/// One thread's way to its next sample point. Zeros must be [seeded](Self::seed).
pub(super) struct Countdown {
    /// A block of this many bytes or more is picked.
    bytes: Cell<u64>,
    random: Cell<u64>,
}

impl Countdown {
    pub(super) fn seed(&self, seed: u64, interval: u64) {
        self.random.set(seed);
        // A fork keeps its parent's point: drawing again on reaching it would lose that sample.
        if self.bytes.get() == 0 {
            self.draw(interval);
        }
    }

    /// Counts a block and returns true, unless it would reach the sample point.
    pub(super) fn passes(&self, size: usize) -> bool {
        self.count(size, || Some(())).is_some()
    }

    /// Runs `allocate` and counts its block, unless that would reach the sample point.
    #[inline(always)]
    pub(super) fn count<T>(&self, size: usize, allocate: impl FnOnce() -> Option<T>) -> Option<T> {
        let (bytes, size) = (self.bytes.get(), size.max(1) as u64);
        let block = (bytes > size).then(allocate)??;
        self.bytes.set(bytes - size);
        Some(block)
    }

    /// Places the next sample point.
    pub(super) fn draw(&self, interval: u64) {
        // Wyrand.
        let state = self.random.get().wrapping_add(0x2d35_8dcc_aa6c_78a5);
        self.random.set(state);
        let product = u128::from(state) * u128::from(state ^ 0x8bb8_4b93_962e_acc9);
        let random = (product >> 64) as u64 ^ product as u64;
        let uniform = ((random >> 11) + 1) as f64 / (1_u64 << 53) as f64;
        self.bytes
            .set(((-logarithm(uniform) * interval as f64) as u64).saturating_add(1));
    }
}

/// The natural logarithm of a positive, normal number. `core` has none, and we do not link libm.
fn logarithm(value: f64) -> f64 {
    const FRACTION_BITS: u32 = f64::MANTISSA_DIGITS - 1;
    let exponent = (value.to_bits() >> FRACTION_BITS) as i32 - (f64::MAX_EXP - 1);
    let mantissa = f64::from_bits(value.to_bits() & ((1 << FRACTION_BITS) - 1) | 1_f64.to_bits());
    // ln m = 2 artanh((m - 1) / (m + 1)), whose series gains a digit a term for m below 2.
    let ratio = (mantissa - 1.0) / (mantissa + 1.0);
    let series = (0..14).rev().fold(0.0, |sum, term| {
        sum * ratio * ratio + 1.0 / f64::from(2 * term + 1)
    });
    f64::from(exponent) * core::f64::consts::LN_2 + 2.0 * ratio * series
}

const BUCKETS: usize = 1 << 16;
const ENTRIES: usize = 1 << 22;

#[derive(Clone, Copy)]
#[repr(C, packed(4))]
struct Entry {
    address: usize,
    next: u32,
}

/// The addresses of the live blocks that were picked, in chains. Entry 0 ends a chain.
pub(super) struct Sampled {
    /// Written under the lock. Every free reads one without it, and nearly always finds 0.
    buckets: [AtomicU32; BUCKETS],
    /// The first entry that was given back, and the last that was ever used.
    spare: Lock<(u32, u32)>,
    /// Used under the lock.
    entries: UnsafeCell<[Entry; ENTRIES]>,
}

impl Sampled {
    pub(super) fn new() -> Result<&'static Self, Failure> {
        let place = reserve::<Self>()?;
        // SAFETY: the mapping is new and lasts for good, and zeros are valid for the other fields.
        unsafe {
            (&raw mut (*place.as_ptr()).spare).write(Lock::new((0, 0)));
            Ok(place.as_ref())
        }
    }

    /// Neighbours share a bucket, so that the buckets in use stay in the processor's cache.
    #[inline(always)]
    fn bucket(&self, address: usize) -> &AtomicU32 {
        &self.buckets[(address >> 10 ^ address >> 26) % BUCKETS]
    }

    /// Whoever frees a block got it after it was inserted, so a relaxed load cannot miss it.
    #[inline(always)]
    pub(super) fn may_contain(&self, address: usize) -> bool {
        self.bucket(address).load(Relaxed) != 0
    }

    /// False if there is no room.
    pub(super) fn insert(&self, address: usize) -> bool {
        let mut guard = self.spare.lock();
        // SAFETY: the lock is held.
        let ((spare, last), entries) = (&mut *guard, unsafe { &mut *self.entries.get() });
        let index = if *spare != 0 { *spare } else { *last + 1 };
        let Some(entry) = entries.get_mut(index as usize) else {
            return false;
        };
        (*spare, *last) = (entry.next, index.max(*last));
        *entry = Entry {
            address,
            next: self.bucket(address).swap(index, Relaxed),
        };
        true
    }

    /// False if it was not there.
    pub(super) fn remove(&self, address: usize) -> bool {
        if !self.may_contain(address) {
            return false;
        }
        let mut spare = self.spare.lock();
        // SAFETY: the lock is held.
        let entries = unsafe { &mut *self.entries.get() };
        let (mut previous, mut index) = (0, self.bucket(address).load(Relaxed));
        while index != 0 {
            let entry = entries[index as usize % ENTRIES];
            if { entry.address } == address {
                match previous {
                    0 => self.bucket(address).store(entry.next, Relaxed),
                    _ => entries[previous as usize % ENTRIES].next = entry.next,
                }
                entries[index as usize % ENTRIES].next = core::mem::replace(&mut spare.0, index);
                return true;
            }
            (previous, index) = (index, entry.next);
        }
        false
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_logarithm_agrees_with_libm() {
        for value in [1.0, 0.999_999, 0.5, 0.3, 1e-3, 1.1e-16_f64] {
            assert!((logarithm(value) - value.ln()).abs() < 1e-12, "{value}");
        }
    }

    #[test]
    fn blocks_are_picked_as_often_as_the_reader_assumes() {
        let countdown = Countdown {
            bytes: Cell::new(0),
            random: Cell::new(0),
        };
        countdown.seed(1, 100);
        let mut picked = [0_u32; 4];
        for _ in 0..200_000 {
            for (count, size) in picked.iter_mut().zip([0, 7, 100, 300]) {
                if !countdown.passes(size) {
                    *count += 1;
                    countdown.draw(100);
                }
            }
        }
        for (count, size) in picked.into_iter().zip([1.0, 7.0, 100.0, 300.0_f64]) {
            let expected = 200_000.0 * (1.0 - (-size / 100.0).exp());
            assert!(
                (f64::from(count) - expected).abs() < 3.0 * expected.sqrt(),
                "{size}: {count}"
            );
        }
    }

    #[test]
    fn the_set_tells_neighbours_apart_and_reuses_its_entries() {
        let set = Sampled::new().ok().unwrap();
        for _ in 0..3 {
            assert!([16, 32, 48].into_iter().all(|address| set.insert(address)));
            assert!(set.may_contain(64) && !set.remove(64));
            assert!(
                [32, 48, 16]
                    .into_iter()
                    .all(|address| set.remove(address) && !set.remove(address))
            );
            assert!(!set.may_contain(16));
        }
        assert_eq!(set.spare.lock().1, 3);
    }
}
