//! Runs one program on every allocator, round after round, in a new order each time.

use std::time::{Duration, Instant};

use anyhow::{Result, ensure};

use crate::allocator::Allocator;
use crate::cache::Cache;
use crate::launch::Launch;
use crate::results::{PROCESSOR, ROUND, Series};
use crate::workload::Workload;

/// One program, ready to run on each allocator.
pub struct Heat {
    pub name: &'static str,
    pub group: &'static str,
    pub launches: Vec<Launch>,
}

impl Heat {
    pub fn new(
        name: &'static str,
        group: &'static str,
        allocators: &[Allocator],
        launch: impl FnMut(&Allocator) -> Result<Launch>,
    ) -> Result<Self> {
        let launches = allocators.iter().map(launch).collect::<Result<_>>()?;
        Ok(Self {
            name,
            group,
            launches,
        })
    }

    pub fn series(&self) -> Series {
        Series::new(self.name, self.group)
    }
}

/// Builds all that the race needs, so that no compiler runs between its heats.
pub fn prepare(
    cache: &Cache,
    workloads: &[&Workload],
    allocators: &[Allocator],
) -> Result<Vec<Heat>> {
    let heat = |workload: &&Workload| {
        let launch = |allocator: &Allocator| workload.launch(cache, allocator);
        Heat::new(workload.name(), workload.group(), allocators, launch)
    };
    workloads.iter().map(heat).collect()
}

/// A heat under way. An allocator that crashes, hangs or changes the output is out of it.
pub struct Running<'a> {
    heat: &'a Heat,
    expected: Option<Vec<u8>>,
    pub series: Series,
    pub rounds: u32,
    pub spent: Duration,
}

impl<'a> Running<'a> {
    /// An untimed run reads the files in, has a virtual machine's host back the memory
    /// again, and gives the output that all others must match.
    pub fn start(cache: &Cache, heat: &'a Heat) -> Self {
        let first = heat.launches[0].run(cache);
        Self {
            heat,
            expected: first.ok().map(|outcome| outcome.output),
            series: heat.series(),
            rounds: 0,
            spent: Duration::ZERO,
        }
    }

    /// Runs the entries that `takes_part` picks by name, once each.
    pub fn round(&mut self, cache: &Cache, takes_part: impl Fn(&str) -> bool) {
        let began = Instant::now();
        let is_in = |name| takes_part(name) && !self.series.failures.contains_key(name);
        let launches = self.heat.launches.iter();
        let mut order: Vec<_> = launches.filter(|one| is_in(&one.allocator)).collect();
        fastrand::shuffle(&mut order);
        for launch in order {
            let sample = launch.run(cache).and_then(|mut outcome| {
                let expected = self.expected.get_or_insert_with(|| outcome.output.clone());
                let is_same = outcome.output == *expected;
                ensure!(is_same, "its output differs from the first run's");
                outcome.sample.insert(ROUND.into(), self.rounds.into());
                Ok(outcome.sample)
            });
            self.series.record(&launch.allocator, sample);
        }
        self.rounds += 1;
        self.spent += began.elapsed();
    }

    pub fn show_progress(&self) {
        let progress = self.heat.launches.iter().map(|launch| {
            let name = &launch.allocator;
            match self.series.mean(name, PROCESSOR) {
                Some(seconds) => format!("{name} {seconds:.3}"),
                None => format!("{name} FAILED"),
            }
        });
        let progress: Vec<_> = progress.collect();
        eprintln!("{:18} {}", self.heat.name, progress.join("  "));
    }
}

/// Runs every entry `rounds` times.
pub fn run(cache: &Cache, heat: &Heat, rounds: u32) -> Series {
    let mut running = Running::start(cache, heat);
    for _ in 0..rounds {
        running.round(cache, |_| true);
    }
    running.show_progress();
    running.series
}
