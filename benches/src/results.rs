//! Every sample of a run, saved as JSON so that it can be reported again.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};

use crate::estimate::Estimate;
use crate::names::{GROUPS, OURS};

/// The figures of one run of one program, by name.
pub type Sample = BTreeMap<String, f64>;

/// User and system time together, which the kernel measures exactly.
pub const PROCESSOR: &str = "processor_seconds";
pub const WALL: &str = "seconds";
/// Pairs a run with those of other allocators. Without it, runs pair up in their order.
pub const ROUND: &str = "round";

#[derive(Serialize, Deserialize)]
pub struct Results {
    #[serde(skip)]
    pub path: PathBuf,
    pub machine: String,
    /// Ratios are to the first.
    pub entries: Vec<Entry>,
    /// How far to either side a race wanted its intervals to reach, as a share.
    pub precision: Option<f64>,
    pub series: Vec<Series>,
}

#[derive(Serialize, Deserialize)]
pub struct Entry {
    pub name: String,
    pub origin: String,
}

/// One program's samples and failures, by allocator.
#[derive(Clone, Serialize, Deserialize)]
pub struct Series {
    pub name: String,
    pub group: String,
    pub samples: BTreeMap<String, Vec<Sample>>,
    pub failures: BTreeMap<String, String>,
}

impl Results {
    /// Saves at once, so that a bad path is found before the race and not after.
    pub fn new(path: PathBuf, entries: Vec<Entry>) -> Result<Self> {
        let is_chart = path.extension().is_some_and(|extension| extension == "svg");
        anyhow::ensure!(
            !is_chart,
            "the chart would replace the samples: end --output in .json"
        );
        let results = Self {
            path,
            machine: machine(),
            entries,
            precision: None,
            series: Vec::new(),
        };
        results.save()?;
        Ok(results)
    }

    pub fn load(path: PathBuf) -> Result<Self> {
        let name = path.display();
        let text = fs::read_to_string(&path).with_context(|| format!("cannot read {name}"))?;
        let results = serde_json::from_str(&text)
            .with_context(|| format!("{name} does not hold the results of a race"))?;
        Ok(Self { path, ..results })
    }

    /// Saves after each series, so that an interrupted race keeps what it has.
    pub fn add(&mut self, series: Series) -> Result<()> {
        self.series.push(series);
        self.save()
    }

    pub fn save(&self) -> Result<()> {
        write(&self.path, &serde_json::to_string(self)?)
    }

    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.entries.iter().map(|entry| entry.name.as_str())
    }

    pub fn find(&self, name: &str) -> Option<&Series> {
        self.series.iter().find(|series| series.name == name)
    }

    pub fn group(&self, group: &str) -> Vec<&Series> {
        self.series
            .iter()
            .filter(|one| one.group == group)
            .collect()
    }

    /// The series of the race itself.
    pub fn workloads(&self) -> Vec<&Series> {
        let raced = |series: &&Series| GROUPS.contains(&series.group.as_str());
        self.series.iter().filter(raced).collect()
    }
}

impl Series {
    pub fn new(name: &str, group: &str) -> Self {
        Self {
            name: name.into(),
            group: group.into(),
            samples: BTreeMap::new(),
            failures: BTreeMap::new(),
        }
    }

    /// Returns whether the run succeeded. One failure voids the allocator's samples.
    pub fn record(&mut self, allocator: &str, sample: Result<Sample>) -> bool {
        let succeeded = sample.is_ok();
        match sample {
            Ok(sample) => self
                .samples
                .entry(allocator.into())
                .or_default()
                .push(sample),
            Err(error) => {
                self.samples.remove(allocator);
                self.failures.insert(allocator.into(), format!("{error:#}"));
            }
        }
        succeeded
    }

    /// One figure of each run.
    pub fn values(&self, allocator: &str, figure: &str) -> Option<Vec<f64>> {
        let samples = self.samples.get(allocator)?.iter();
        samples.map(|sample| sample.get(figure).copied()).collect()
    }

    pub fn mean(&self, allocator: &str, figure: &str) -> Option<f64> {
        let values = self.values(allocator, figure)?;
        Some(values.iter().sum::<f64>() / values.len() as f64)
    }

    /// The median of one figure.
    pub fn estimate(&self, allocator: &str, figure: &str) -> Option<Estimate> {
        Estimate::median(&self.values(allocator, figure)?, (&self.name, allocator))
    }

    /// Joins two allocators' figures in each round that both ran in, so that what the machine
    /// did to both drops out.
    fn paired(&self, both: [&str; 2], figure: &str, join: fn(f64, f64) -> f64) -> Option<Estimate> {
        let by_round = |allocator| -> Option<BTreeMap<usize, f64>> {
            let values = self.values(allocator, figure)?.into_iter();
            Some(match self.values(allocator, ROUND) {
                Some(rounds) => rounds.iter().map(|&at| at as usize).zip(values).collect(),
                None => values.enumerate().collect(),
            })
        };
        let (left, right) = (by_round(both[0])?, by_round(both[1])?);
        let pair = |(round, &value)| Some(join(value, *right.get(round)?));
        let joined: Vec<f64> = left.iter().filter_map(pair).collect();
        Estimate::trimmed_mean(&joined, (&self.name, both))
    }

    pub fn difference(&self, allocator: &str, other: &str, figure: &str) -> Option<Estimate> {
        self.paired([allocator, other], figure, |left, right| left - right)
    }

    /// Two entries that ran unequally often are compared through tapmalloc, so that
    /// their ratios to a third rank them as their own rounds do.
    pub fn ratio(&self, allocator: &str, other: &str, figure: &str) -> Option<Estimate> {
        let direct = |both| {
            let logarithm = self.paired(both, figure, |left, right| (left / right).ln());
            Some(logarithm?.map(f64::exp))
        };
        let runs = |name| self.samples.get(name).map(Vec::len);
        let has_ours = [allocator, other].contains(&OURS);
        if has_ours || runs(OURS).is_none() || runs(allocator) == runs(other) {
            return direct([allocator, other]);
        }
        Some(direct([OURS, other])?.over(&direct([OURS, allocator])?))
    }
}

pub fn write(path: &Path, text: &str) -> Result<()> {
    fs::write(path, text).with_context(|| format!("cannot write {}", path.display()))
}

/// The hardware, and whatever in the environment bears on the allocators.
fn machine() -> String {
    let between = |path, before, after| {
        let text = fs::read_to_string(path).ok()?;
        Some(text.split_once(before)?.1.split_once(after)?.0.to_owned())
    };
    let processor = between("/proc/cpuinfo", "model name\t: ", "\n");
    let kernel = between("/proc/version", "version ", " ");
    let huge_pages = between("/sys/kernel/mm/transparent_hugepage/enabled", "[", "]");
    let cores = std::thread::available_parallelism().map_or(1, usize::from);
    let mut parts = vec![
        processor.unwrap_or_else(|| std::env::consts::ARCH.into()),
        format!("{cores} cores"),
    ];
    parts.extend(kernel.map(|kernel| format!("Linux {kernel}")));
    parts.extend(huge_pages.map(|mode| format!("transparent huge pages: {mode}")));
    for (name, value) in std::env::vars_os() {
        if name.to_string_lossy().contains("MALLOC") || name == "GLIBC_TUNABLES" {
            parts.push(format!("{}={}", name.display(), value.display()));
        }
    }
    parts.join(", ")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn pairing_sees_three_percent_on_a_machine_that_drifts_twofold() {
        let mut series = Series::new("drifting", "synthetic");
        for round in 0..40 {
            let pace = 1.0 + f64::from(round) / 40.0;
            // The slow peer runs only while the machine is at its fastest.
            let entries = [(OURS, 0.97), ("mimalloc", 1.0), ("glibc", 2.0)];
            for (name, time) in &entries[..if round < 4 { 3 } else { 2 }] {
                let figures = [(ROUND.into(), round.into()), (WALL.into(), time * pace)];
                series.record(name, Ok(figures.into()));
            }
        }
        let ratio = |one, other| series.ratio(one, other, WALL).unwrap().show(3);
        assert_eq!(ratio(OURS, "mimalloc"), "0.970");
        assert_eq!(ratio(OURS, "glibc"), "0.485");
        assert_eq!(ratio("mimalloc", "glibc"), "0.500");
    }
}
