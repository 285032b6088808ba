//! Runs one program on every allocator, round after round, in a new order each time.

use anyhow::Result;

use crate::allocator::Allocator;
use crate::cache::Cache;
use crate::launch::Launch;
use crate::results::Series;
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

/// An allocator that crashes, hangs or changes the output is out of this heat.
pub fn run(cache: &Cache, heat: &Heat, rounds: u32) -> Series {
    let mut series = heat.series();
    // An untimed run reads the files in, has a virtual machine's host back the memory
    // again, and gives the output that all others must match.
    let first = &heat.launches[0];
    let mut expected = first.run(cache).ok().map(|outcome| outcome.output);

    let mut order: Vec<&Launch> = heat.launches.iter().collect();
    for _ in 0..rounds {
        fastrand::shuffle(&mut order);
        order.retain(|launch| {
            let sample = launch.run(cache).and_then(|outcome| {
                let expected = expected.get_or_insert_with(|| outcome.output.clone());
                anyhow::ensure!(
                    outcome.output == *expected,
                    "its output differs from the first run's"
                );
                Ok(outcome.sample)
            });
            series.record(&launch.allocator, sample)
        });
    }

    let progress = heat.launches.iter().map(|launch| {
        let name = &launch.allocator;
        match series.estimate(name, "seconds") {
            Some(seconds) => format!("{name} {:.3}", seconds.value),
            None => format!("{name} FAILED"),
        }
    });
    eprintln!(
        "{:18} {}",
        heat.name,
        progress.collect::<Vec<_>>().join("  ")
    );
    series
}
