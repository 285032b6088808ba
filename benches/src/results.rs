//! Every sample of a run, saved as JSON so that it can be reported again.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};

use crate::estimate::Estimate;
use crate::workload::GROUPS;

/// The figures of one run of one program, by name.
pub type Sample = BTreeMap<String, f64>;

#[derive(Serialize, Deserialize)]
pub struct Results {
    #[serde(skip)]
    pub path: PathBuf,
    pub machine: String,
    /// Ratios are to the first.
    pub entries: Vec<Entry>,
    pub series: Vec<Series>,
}

#[derive(Serialize, Deserialize)]
pub struct Entry {
    pub name: String,
    pub origin: String,
}

/// One program's samples and failures, by allocator.
#[derive(Serialize, Deserialize)]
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

    fn save(&self) -> Result<()> {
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

    /// The median of one figure.
    pub fn estimate(&self, allocator: &str, figure: &str) -> Option<Estimate> {
        let samples = self.samples.get(allocator)?.iter();
        let values: Option<Vec<f64>> = samples.map(|sample| sample.get(figure).copied()).collect();
        Estimate::median(&values?, (&self.name, allocator))
    }

    pub fn ratio(&self, allocator: &str, other: &str, figure: &str) -> Option<Estimate> {
        Some(
            self.estimate(allocator, figure)?
                .over(&self.estimate(other, figure)?),
        )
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
