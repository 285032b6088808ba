//! What a noisy machine does not change: whole workloads under callgrind, and their page
//! faults. These settle differences that the clock cannot.

use std::ffi::OsStr;
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Mutex;
use std::thread;

use anyhow::{Result, ensure};
use clap::Args;

use crate::allocator::Allocator;
use crate::cache::{Cache, source};
use crate::callgrind;
use crate::launch::Launch;
use crate::names::OURS;
use crate::race::{self, Heat};
use crate::results::{Results, Sample};
use crate::workload::Workload;

pub const GROUP: &str = "simulation";

const OPTIONS: &[&str] = &["--collect-systime=yes", "--compress-strings=no"];
/// Fixed, so that counts from different machines compare.
const CACHES: &[&str] = &[
    "--cache-sim=yes",
    "--I1=32768,8,64",
    "--D1=32768,8,64",
    "--LL=2097152,16,64",
];

#[derive(Args)]
pub struct Settings {
    /// The share of its usual work that a synthetic workload does
    #[arg(long, default_value_t = 0.4, value_name = "FACTOR")]
    work: f64,
    /// Leave out the cache misses, which take most of the time
    #[arg(long)]
    no_misses: bool,
    /// How many run at the same time
    #[arg(short, long, default_value_t = 2, value_parser = clap::value_parser!(u8).range(1..))]
    jobs: u8,
}

pub fn prepare(
    cache: &Cache,
    workloads: &[&Workload],
    allocators: &[Allocator],
    settings: &Settings,
) -> Result<Vec<Heat>> {
    ensure!(settings.work > 0.0, "--work takes a factor above 0");
    ensure!(
        !workloads.iter().any(|one| matches!(one, Workload::Rust(_))),
        "the Rust workloads inline their allocator, so it cannot be told apart: choose others"
    );
    still_clock(cache)?;
    if allocators.iter().any(is_ours) {
        plain_library(cache)?;
    }
    let mut heats = race::prepare(cache, workloads, allocators)?;
    for (heat, workload) in heats.iter_mut().zip(workloads) {
        heat.group = GROUP;
        if let Workload::Synthetic(_) = workload {
            for launch in &mut heat.launches {
                launch.command.push(settings.work.to_string().into());
            }
        }
    }
    Ok(heats)
}

/// A library to preload under valgrind.
pub fn still_clock(cache: &Cache) -> Result<PathBuf> {
    cache.library("tools/still-clock.c")
}

fn is_ours(allocator: &Allocator) -> bool {
    allocator.rust_feature == Some(OURS)
}

/// Whether `library` has a section that `layout.ld` makes.
fn has_layout(library: &Path) -> Result<bool> {
    Ok(String::from_utf8_lossy(&fs::read(library)?).contains("\0.text.common\0"))
}

/// tapmalloc without `layout.ld`: valgrind gives an object only the code that is in `.text`.
fn plain_library(cache: &Cache) -> Result<PathBuf> {
    cache.library_with_cfg("plain_layout")
}

pub fn run(
    cache: &Cache,
    heats: &[Heat],
    allocators: &[Allocator],
    settings: &Settings,
    results: &mut Results,
) -> Result<()> {
    results.series.extend(heats.iter().map(Heat::series));
    let jobs = heats.iter().enumerate().flat_map(|(index, heat)| {
        let entries = heat.launches.iter().zip(allocators);
        entries.map(move |(launch, allocator)| (index, launch, allocator))
    });
    let (jobs, series) = (Mutex::new(jobs), Mutex::new(&mut results.series));
    let next = || jobs.lock().expect("no job panics").next();
    thread::scope(|scope| {
        for _ in 0..settings.jobs {
            scope.spawn(|| {
                while let Some((index, launch, allocator)) = next() {
                    let sample = simulate(cache, heats[index].name, launch, allocator, settings);
                    series.lock().expect("no job panics")[index].record(&allocator.name, sample);
                }
            });
        }
    });
    results.save()
}

/// The contents of the file that `word` names, or else the word.
fn meaning(word: &OsStr) -> Vec<u8> {
    let text = word.to_string_lossy();
    let path = source("real").join(text.trim_start_matches("LD_PRELOAD="));
    let contents = path.is_file().then(|| fs::read(path).ok());
    contents.flatten().unwrap_or(text.as_bytes().into())
}

/// Callgrind's dump stays in the cache, so a run is repeated only if one of its files changed.
fn simulate(
    cache: &Cache,
    workload: &str,
    launch: &Launch,
    allocator: &Allocator,
    settings: &Settings,
) -> Result<Sample> {
    let options = [OPTIONS, if settings.no_misses { &[] } else { CACHES }].concat();
    let mut simulated = launch.clone();
    if is_ours(allocator) {
        let (usual, plain) = (allocator.library.to_string_lossy(), plain_library(cache)?);
        for variable in &mut simulated.variables {
            *variable = variable.replace(&*usual, &plain.to_string_lossy());
        }
    }
    let preload = format!("LD_PRELOAD={}", still_clock(cache)?.display());
    simulated.variables.push(preload);
    let variables = simulated.variables.iter().map(OsStr::new);
    let words = variables.chain(simulated.command.iter().map(AsRef::as_ref));
    let ours = std::env::vars().filter(|(name, _)| name.contains("MALLOC"));
    let inputs: (Vec<_>, Vec<_>) = (words.map(meaning).collect(), ours.collect());
    let name = format!("{workload}-{}.callgrind", allocator.name);
    let path = cache.product(&name, (inputs, &options, launch.load()), |folder| {
        callgrind::run(cache, &simulated, &options, &folder.join(&name)).map(drop)
    })?;
    eprintln!("{}", path.display());

    let dump = String::from_utf8_lossy(&fs::read(path)?).into_owned();
    let totals = callgrind::totals(&dump)?;
    let sum = |events: &[&str]| events.iter().filter_map(|event| totals.get(*event)).sum();
    let mut real_run = launch.clone();
    if let Some(library) = &allocator.outside_valgrind {
        // The last value of a variable holds.
        (real_run.variables).push(format!("LD_PRELOAD={}", library.display()));
    }
    let mut sample = Sample::from([
        ("instructions".into(), sum(&["Ir"])),
        ("system_calls".into(), sum(&["sysCount"])),
        ("faults".into(), real_run.run(cache)?.sample["faults"]),
    ]);
    if !settings.no_misses {
        sample.insert("first_level_misses".into(), sum(&["D1mr", "D1mw"]));
        sample.insert("last_level_misses".into(), sum(&["DLmr", "DLmw"]));
    }
    let own = callgrind::instructions(&dump, |object, file| {
        Path::new(object).file_name() == allocator.library.file_name()
            && (!allocator.is_glibc() || file.contains("malloc/"))
    })?;
    ensure!(
        own > 0.0 && (is_ours(allocator) || !has_layout(&allocator.library)?),
        "callgrind cannot see its code: glibc needs libc6-dbg, and tapmalloc `--cfg plain_layout`"
    );
    sample.insert("own_instructions".into(), own);
    Ok(sample)
}
