//! Picks blocks by bytes.
//!
//! The gaps between sample points are exponential, so each block is picked independently, with a
//! probability that depends on its size alone. The reader weights it by the inverse.

use core::cell::Cell;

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
}
