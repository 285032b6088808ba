//! Counts locks, waits and writes to shared cache lines, for each 1,000 calls.
//!
//! Locks are counted in real runs, by a build of tapmalloc with `--cfg count_locks`. Writes
//! are counted under `tools/sharing.c`, for any allocator and in its usual build.

use std::fs;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};

use super::{Patterns, parts};
use crate::allocator::Allocator;
use crate::cache::{Cache, output, source};
use crate::launch::Launch;
use crate::names::OURS;
use crate::race::Heat;
use crate::results::{Sample, Series};
use crate::simulation::still_clock;

pub const GROUP: &str = "contention";
const LOCKS: [&str; 3] = ["locks", "waits", "sleeps"];
const WRITES: [&str; 4] = ["atomics", "shared_writes", "takeovers", "busiest_line"];
/// Valgrind's own limit is 500.
const MOST_THREADS: u32 = 480;

pub fn prepare(cache: &Cache, patterns: &Patterns, allocators: &[Allocator]) -> Result<Vec<Heat>> {
    let fits = patterns.threads.iter().all(|&count| count <= MOST_THREADS);
    ensure!(fits, "valgrind takes at most {MOST_THREADS} threads");
    tool(cache)?;
    still_clock(cache)?;
    if allocators.iter().any(|one| one.name == OURS) {
        counting_library(cache)?;
    }
    // Enough for every thread's cache to settle in the warm-up.
    let blocks = |_: &str, threads| 8000 * u64::from(threads).max(32);
    let mut heats = patterns.heats(cache, allocators, GROUP, vec![2, 4, 16, 64, 256], blocks)?;
    for heat in &mut heats {
        // What tapmalloc and glibc would allow on a machine with a core for each thread.
        let arenas = 8 * parts(heat.name).map_or(1, |(_, threads)| threads);
        for launch in &mut heat.launches {
            (launch.variables).insert(0, format!("MALLOC_ARENA_MAX={arenas}"));
        }
    }
    Ok(heats)
}

fn counting_library(cache: &Cache) -> Result<PathBuf> {
    cache.library_with_cfg("count_locks")
}

/// A folder for `VALGRIND_LIB` with our tool in it.
fn tool(cache: &Cache) -> Result<PathBuf> {
    let ask = |question: &str| -> Result<String> {
        let answer = output(Command::new("pkg-config").args([question, "valgrind"]))?;
        Ok(answer.trim().into())
    };
    let file = source("tools/sharing.c");
    let texts = (fs::read(&file)?, fs::read(file.with_extension("h"))?);
    cache.product("sharing", (texts, ask("--modversion")?), |folder| {
        let (folder, platform) = (folder.join("sharing"), ask("--variable=platform")?);
        fs::create_dir(&folder)?;
        let mut compiler = Command::new("cc");
        compiler.args(["-O2", "-fno-builtin", "-fno-stack-protector", "-fno-pie"]);
        compiler.args(["-static", "-nostdlib", "-u", "_start"]);
        let address = ask("--variable=valt_load_address")?;
        compiler.arg(format!("-Wl,-Ttext-segment={address}"));
        compiler.arg(&file).args(ask("--libs")?.split(' '));
        compiler.arg(format!("-lgcc-sup-{platform}")).arg("-o");
        output(compiler.arg(folder.join(format!("sharing-{platform}"))))?;
        let core = format!("vgpreload_core-{platform}.so");
        let installed = Path::new(&ask("--variable=prefix")?).join("libexec/valgrind");
        Ok(symlink(installed.join(&core), folder.join(core))?)
    })
}

pub fn run(cache: &Cache, heat: &Heat) -> Series {
    let mut series = heat.series();
    for launch in &heat.launches {
        eprintln!("{:18} {}", heat.name, launch.allocator);
        series.record(&launch.allocator, count(cache, launch));
    }
    series
}

fn count(cache: &Cache, launch: &Launch) -> Result<Sample> {
    let mut watched = launch.clone();
    (watched.variables).push(format!("LD_PRELOAD={}", still_clock(cache)?.display()));
    watched.under_valgrind(&["--tool=sharing", "--fair-sched=yes", "--log-fd=1"]);
    (watched.variables).push(format!("VALGRIND_LIB={}", tool(cache)?.display()));
    let outcome = watched.run(cache)?;
    if launch.allocator == OURS {
        eprint!("{}", String::from_utf8_lossy(&outcome.output));
    }
    let mut sample = per_thousand(&outcome.sample, &WRITES)?;
    if launch.allocator == OURS {
        let mut counted = launch.clone();
        // The last value of a variable holds.
        (counted.variables).push(format!("LD_PRELOAD={}", counting_library(cache)?.display()));
        let locks = per_thousand(&counted.run(cache)?.sample, &LOCKS);
        sample.extend(locks.context("the build has no counters: unset RUSTFLAGS")?);
    }
    Ok(sample)
}

fn per_thousand(sample: &Sample, figures: &[&str]) -> Result<Sample> {
    let get = |figure| {
        sample
            .get(figure)
            .with_context(|| format!("no {figure} were counted"))
    };
    let scaled = |&figure| Ok((String::from(figure), 1000.0 * get(figure)? / get("calls")?));
    figures.iter().map(scaled).collect()
}
