//! Whole synthetic workloads under callgrind's cache simulator. Its counts do not
//! feel a noisy machine, so they settle differences that the clock cannot.

use anyhow::{Result, ensure};

use crate::allocator::Allocator;
use crate::cache::Cache;
use crate::counts::{callgrind, totals};
use crate::launch::Launch;
use crate::race::{self, Heat};
use crate::results::{Sample, Series};
use crate::workload::Workload;

pub const GROUP: &str = "simulation";

/// Fixed, so that counts from different machines compare.
const OPTIONS: &[&str] = &[
    "--cache-sim=yes",
    "--I1=32768,8,64",
    "--D1=32768,8,64",
    "--LL=2097152,16,64",
    "--collect-systime=yes",
];

pub fn prepare(
    cache: &Cache,
    workloads: &[&Workload],
    allocators: &[Allocator],
    factor: f64,
) -> Result<Vec<Heat>> {
    ensure!(factor > 0.0, "--work takes a factor above 0");
    let is_synthetic = |workload: &&Workload| matches!(workload, Workload::Synthetic(_));
    ensure!(
        workloads.iter().all(is_synthetic),
        "only synthetic workloads can be cut short enough to simulate: choose among them"
    );
    let mut heats = race::prepare(cache, workloads, allocators)?;
    for heat in &mut heats {
        heat.group = GROUP;
        for launch in &mut heat.launches {
            launch.command.push(factor.to_string().into());
        }
    }
    Ok(heats)
}

pub fn run(cache: &Cache, heat: &Heat) -> Series {
    eprintln!("simulating {}", heat.name);
    let mut series = heat.series();
    for launch in &heat.launches {
        series.record(&launch.allocator, simulate(cache, launch));
    }
    series
}

fn simulate(cache: &Cache, launch: &Launch) -> Result<Sample> {
    let scratch = cache.scratch()?;
    let dump = scratch.path().join("totals");
    callgrind(cache, launch, OPTIONS, &dump)?;
    let totals = totals(&dump)?;
    // Callgrind leaves out the zeros at the end of a line.
    let sum = |events: &[&str]| events.iter().filter_map(|event| totals.get(*event)).sum();
    Ok(Sample::from([
        ("instructions".into(), sum(&["Ir"])),
        ("first_level_misses".into(), sum(&["D1mr", "D1mw"])),
        ("last_level_misses".into(), sum(&["DLmr", "DLmw"])),
        ("system_calls".into(), sum(&["sysCount"])),
    ]))
}
