//! Instructions per call, from callgrind.
//!
//! The counted programs call `mark` three times for each operation: after a loop
//! that warms the heap, after the same loop again, and after the loop without the
//! allocator. Callgrind writes a total at each mark.

use std::fs;

use anyhow::{Context, Result, bail, ensure};

use crate::allocator::Allocator;
use crate::cache::Cache;
use crate::callgrind;
use crate::launch::{Kind, Launch};
use crate::names::{OURS, check_names};
use crate::race::Heat;
use crate::results::{Sample, Series};

/// Adds tapmalloc with all its checks on, and sampling, if tapmalloc is there.
pub fn with_instruments(mut allocators: Vec<Allocator>) -> Vec<Allocator> {
    let ours = allocators.iter().find(|one| one.name == OURS).cloned();
    for (suffix, setting) in [
        ("-check", "TAPMALLOC_CHECK=1"),
        ("-sample", "TAPMALLOC_SAMPLE=512k"),
    ] {
        allocators.extend(ours.clone().map(|mut variant| {
            variant.name += suffix;
            variant.origin += &format!(", {setting}");
            variant.settings.push(setting.into());
            variant
        }));
    }
    allocators
}

pub fn prepare(
    cache: &Cache,
    interfaces: &[String],
    allocators: &[Allocator],
) -> Result<Vec<Heat>> {
    check_names("interface", interfaces, &["c", "rust"])?;
    let wanted = |name| interfaces.is_empty() || interfaces.iter().any(|asked| asked == name);
    let mut heats = Vec::new();
    if wanted("c") {
        heats.push(Heat::new("c", "count", allocators, |allocator| {
            let mut launch = allocator.launch(Kind::Workload);
            launch
                .command
                .push(cache.program("tools/calls.cpp")?.into());
            Ok(launch)
        })?);
    }
    if wanted("rust") {
        // The crate reserves more address space than valgrind has.
        let mut allocators = allocators.to_vec();
        allocators.retain(|allocator| allocator.rust_feature != Some("snmalloc"));
        heats.push(Heat::new("rust", "count", &allocators, |allocator| {
            let mut launch = allocator.launch(Kind::Workload);
            let (variables, program) = allocator.rust_programs(cache)?;
            (launch.variables, launch.command) = (variables, vec![program, "calls".into()]);
            Ok(launch)
        })?);
    }
    Ok(heats)
}

pub fn run(cache: &Cache, heat: &Heat) -> Series {
    let mut series = heat.series();
    for launch in &heat.launches {
        series.record(&launch.allocator, count(cache, launch));
    }
    series
}

fn count(cache: &Cache, launch: &Launch) -> Result<Sample> {
    let scratch = cache.scratch()?;
    let dump = scratch.path().join("totals");
    let operations = callgrind::run(cache, launch, &["--dump-after=mark"], &dump)?;

    let mut sample = Sample::new();
    for (index, line) in operations.lines().enumerate() {
        let [name, repetitions, stubs] = line.split(' ').collect::<Vec<_>>()[..] else {
            bail!("`{line}` does not describe an operation");
        };
        let at_mark = |mark: usize| {
            let dump = fs::read_to_string(dump.with_extension((3 * index + mark).to_string()));
            callgrind::totals(&dump.context("callgrind missed a count")?)?
                .get("Ir")
                .copied()
                .context("callgrind counted no instructions")
        };
        let each = (at_mark(2)? - at_mark(3)?) / repetitions.parse::<f64>()?;
        ensure!(each > 0.5, "the compiler removed the calls of {name}");
        sample.insert(name.into(), each + stubs.parse::<f64>()?);
    }
    Ok(sample)
}
