//! Estimates with intervals that survive arithmetic.
//!
//! An estimate carries many *draws*: values that it might have had, given how its runs
//! vary. Arithmetic is done on each draw, so a ratio or a mean of ratios has an interval too.

use std::f64::consts::TAU;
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

/// The same runs give the same draws wherever they appear, and different runs give
/// independent ones.
fn generator(identity: impl Hash) -> fastrand::Rng {
    let mut hasher = DefaultHasher::new();
    identity.hash(&mut hasher);
    fastrand::Rng::with_seed(hasher.finish())
}

/// How much further out Student's 95th percentile lies than the normal distribution's.
fn student(freedom: usize) -> f64 {
    const FEW: [f64; 5] = [6.314, 2.920, 2.353, 2.132, 2.015];
    const NORMAL: f64 = 1.645;
    let percentile = FEW.get(freedom - 1).copied();
    percentile.unwrap_or(NORMAL + 1.8 / freedom as f64) / NORMAL
}

impl Estimate {
    /// The mean without the highest and the lowest fifth, with Yuen's standard error. It is
    /// nearly as sharp as the mean, and a run that was disturbed does not move it.
    pub fn trimmed_mean(values: &[f64], identity: impl Hash) -> Option<Self> {
        let mut sorted = values.to_vec();
        sorted.sort_by(f64::total_cmp);
        let kept = &sorted[sorted.len() / 5..sorted.len() - sorted.len() / 5];
        let (&least, &most) = kept.first().zip(kept.last())?;
        let mean = |values: &[f64]| values.iter().sum::<f64>() / values.len() as f64;
        let (value, mut draws) = (mean(kept), Vec::new());
        if values.len() >= LEAST_RUNS {
            let clamped: Vec<_> = sorted.iter().map(|one| one.max(least).min(most)).collect();
            let centre = mean(&clamped);
            let squares: f64 = clamped.iter().map(|one| (one - centre).powi(2)).sum();
            let freedom = kept.len() - 1;
            let error = (squares / (kept.len() * freedom) as f64).sqrt() * student(freedom);
            let mut random = generator(identity);
            let mut normal =
                || (-2.0 * (1.0 - random.f64()).ln()).sqrt() * (TAU * random.f64()).cos();
            draws.resize_with(DRAWS, || value + error * normal());
        }
        Some(Self { value, draws })
    }

    /// The draws are medians of resamplings of the runs.
    pub fn median(values: &[f64], identity: impl Hash) -> Option<Self> {
        let mut sample = values.to_vec();
        let value = (!values.is_empty()).then(|| middle(&mut sample))?;
        let mut random = generator(identity);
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
    fn nine_intervals_in_ten_hold_the_truth_despite_disturbed_runs() {
        let mut random = fastrand::Rng::with_seed(0);
        let mut run = || random.f64() + random.f64() + if random.u8(..20) == 0 { 9.0 } else { 0.0 };
        for rounds in [3, 10, 40] {
            let holds = |trial: &u32| {
                let differences: Vec<f64> = (0..rounds).map(|_| run() - run()).collect();
                let estimate = Estimate::trimmed_mean(&differences, trial).unwrap();
                let (low, high) = estimate.interval().unwrap();
                (low..high).contains(&0.0)
            };
            let held = (0..600).filter(holds).count();
            assert!((520..570).contains(&held), "{held} with {rounds} rounds");
        }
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
