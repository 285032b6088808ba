//! Sampling blocks by bytes.
//!
//! The gaps between sample points are exponential, so each block is picked independently, with a
//! probability that depends on its size alone. Weighting it by the inverse makes sums unbiased.

mod map;

pub use self::map::{AddressMap, Entry, Filter};

/// What to add to the state of [`uniform`] for its next number.
pub const RANDOM_STEP: u64 = 0x2d35_8dcc_aa6c_78a5;

/// Wyrand's number for `state`, above 0 and up to 1.
pub fn uniform(state: u64) -> f64 {
    let product = u128::from(state) * u128::from(state ^ 0x8bb8_4b93_962e_acc9);
    let random = (product >> 64) as u64 ^ product as u64;
    ((random >> 11) + 1) as f64 / (1_u64 << 53) as f64
}

/// The bytes to the next sample point, rounded down. The first block to have more is picked.
pub fn distance(state: u64, interval: u64) -> u64 {
    (-libm::log(uniform(state)) * interval as f64) as u64
}

/// How many blocks of `size` one sample stands for.
pub fn weight(size: u64, interval: u64) -> f64 {
    -1.0 / libm::expm1(-(size.max(1) as f64) / interval as f64)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn weights_undo_the_chance_of_being_picked() {
        const ROUNDS: f64 = 200_000.0;
        let mut states = (1..).map(|count: u64| count.wrapping_mul(RANDOM_STEP));
        for size in [1, 7, 100, 300] {
            let draws = states.by_ref().take(ROUNDS as usize);
            let picked = draws.filter(|&state| distance(state, 100) < size).count() as f64;
            let error = picked * weight(size, 100) / ROUNDS - 1.0;
            assert!(error.abs() < 3.0 / libm::sqrt(picked), "{size}: {error}");
        }
    }
}
