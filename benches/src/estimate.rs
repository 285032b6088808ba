//! Medians with bootstrap intervals that survive arithmetic.
//!
//! An estimate carries the medians of many resamplings of its runs. Arithmetic is
//! done on each resampling, so a ratio or a mean of ratios has an interval too.

use std::hash::{DefaultHasher, Hash, Hasher};

const DRAWS: usize = 1000;
/// Fewer runs than this say nothing about their spread.
const LEAST_RUNS: usize = 3;

#[derive(Clone)]
pub struct Estimate {
    pub value: f64,
    /// Empty when there were too few runs.
    draws: Vec<f64>,
}

fn middle(values: &mut [f64]) -> f64 {
    values.sort_by(f64::total_cmp);
    (values[(values.len() - 1) / 2] + values[values.len() / 2]) / 2.0
}

impl Estimate {
    /// `identity` seeds the resampling: the same runs give the same draws wherever
    /// they appear, and different runs give independent ones.
    pub fn median(values: &[f64], identity: impl Hash) -> Option<Self> {
        let mut sample = values.to_vec();
        let value = (!values.is_empty()).then(|| middle(&mut sample))?;
        let mut hasher = DefaultHasher::new();
        identity.hash(&mut hasher);
        let mut random = fastrand::Rng::with_seed(hasher.finish());
        let count = if values.len() < LEAST_RUNS { 0 } else { DRAWS };
        let draw = |_| {
            sample.fill_with(|| values[random.usize(..values.len())]);
            middle(&mut sample)
        };
        let draws = (0..count).map(draw).collect();
        Some(Self { value, draws })
    }

    pub fn map(&self, change: impl Fn(f64) -> f64) -> Self {
        self.combine(self, |value, _| change(value))
    }

    pub fn combine(&self, other: &Self, join: impl Fn(f64, f64) -> f64) -> Self {
        let pairs = self.draws.iter().zip(&other.draws);
        Self {
            value: join(self.value, other.value),
            draws: pairs.map(|(&left, &right)| join(left, right)).collect(),
        }
    }

    pub fn over(&self, other: &Self) -> Self {
        self.combine(other, |left, right| left / right)
    }

    pub fn less(&self, other: &Self) -> Self {
        self.combine(other, |left, right| left - right)
    }

    /// There is no mean if any part is missing: a failure must not improve it.
    pub fn geometric_mean(parts: impl Iterator<Item = Option<Self>>) -> Option<Self> {
        let parts: Vec<Self> = parts.collect::<Option<_>>()?;
        let roots = parts.iter();
        let roots = roots.map(|part| part.map(|value| value.powf(1.0 / parts.len() as f64)));
        roots.reduce(|product, root| product.combine(&root, |left, right| left * right))
    }

    /// The middle 90% of the draws.
    pub fn interval(&self) -> Option<(f64, f64)> {
        let mut draws = self.draws.clone();
        draws.sort_by(f64::total_cmp);
        Some((*draws.get(DRAWS / 20)?, *draws.get(DRAWS - 1 - DRAWS / 20)?))
    }

    /// The value, and its interval unless that rounds to a point.
    pub fn show(&self, decimals: usize) -> String {
        let text = |value: f64| format!("{value:.decimals$}");
        match self
            .interval()
            .map(|(low, high)| (low < 0.0, text(low), text(high)))
        {
            Some((negative, low, high)) if low != high => {
                let to = if negative { " to " } else { "–" };
                format!("{} ({low}{to}{high})", text(self.value))
            }
            _ => text(self.value),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn median(values: &[f64], identity: u8) -> Estimate {
        Estimate::median(values, identity).unwrap()
    }

    #[test]
    fn a_median_ignores_an_outlier() {
        assert_eq!(median(&[3.0, 100.0, 1.0], 0).value, 3.0);
        assert_eq!(median(&[4.0, 100.0, 1.0, 2.0], 0).value, 3.0);
    }

    #[test]
    fn two_runs_give_no_interval() {
        assert_eq!(median(&[1.0, 2.0], 0).show(1), "1.5");
    }

    #[test]
    fn runs_equal_themselves_but_only_resemble_their_like() {
        let runs = [1.0, 1.1, 1.2, 1.3, 1.4];
        assert_eq!(median(&runs, 0).over(&median(&runs, 0)).show(2), "1.00");
        let (low, high) = median(&runs, 0).over(&median(&runs, 1)).interval().unwrap();
        assert!((0.7..0.95).contains(&low) && (1.05..1.4).contains(&high));
    }

    #[test]
    fn a_geometric_mean_needs_every_part() {
        let parts = [Some(median(&[2.0], 0)), Some(median(&[8.0], 0)), None];
        let mean = |count| Estimate::geometric_mean(parts.iter().take(count).cloned());
        assert_eq!(mean(2).unwrap().show(3), "4.000");
        assert!(mean(3).is_none() && mean(0).is_none());
    }
}
