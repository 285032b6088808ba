//! Services, which work in bursts and then idle, and what they hold over time.
//!
//! All keep to a `timetable`. Those in `services/` make their own load; the servers get
//! theirs from `redis_load` and `tokio_load`. Meanwhile `watch` samples their RSS.

mod once;
mod redis_load;
mod timetable;
mod tokio_load;
mod watch;

use std::sync::LazyLock;
use std::thread;
use std::time::Duration;

use anyhow::{Context, Result, ensure};

use self::once::{REDIS, TOKIO, run_once};
use self::timetable::STEPS;
pub use self::watch::{READINGS, reading_name};
use crate::allocator::Allocator;
use crate::cache::Cache;
use crate::launch::{Kind, Launch};
use crate::names::check_names;
use crate::race::Heat;
use crate::real;
use crate::results::{Sample, Series};

pub const GROUP: &str = "service";
const ALL: &[&str] = &["bursts", "pools", "cache", REDIS, TOKIO];
/// The steps between two entries' starts, so that their bursts do not all coincide.
const STAGGER: u32 = 25;

pub fn choose(names: &[String]) -> Result<Vec<&'static str>> {
    check_names("service", names, ALL)?;
    let chosen = |one: &&str| names.is_empty() || names.iter().any(|name| name == one);
    Ok(ALL.iter().copied().filter(chosen).collect())
}

pub fn prepare(
    cache: &Cache,
    services: &[&'static str],
    allocators: &[Allocator],
    length: Duration,
) -> Result<Vec<Heat>> {
    let launch = |name: &str, allocator: &Allocator| {
        let mut launch = allocator.launch(Kind::Measure);
        match name {
            REDIS => {
                launch = real::launch(cache, allocator, "redis-server")?;
                let arguments = redis_load::ARGUMENTS.iter();
                launch.command.extend(arguments.map(From::from));
            }
            TOKIO => {
                let package = "--package=tapmalloc-bench-programs";
                let arguments = [package, "--bin=tokio-server", "--features=tokio"];
                let program = cache.workspace_file("tokio-server", &arguments)?;
                allocator.prove_in(&program)?;
                launch.command.push(program.into());
            }
            _ => {
                let program = cache.program(&format!("services/{name}.c"))?;
                let step = (length / STEPS).as_micros().to_string();
                launch.command = vec![program.into(), step.into()];
            }
        }
        launch.limit_seconds += 2 * length.as_secs() as u32;
        Ok(launch)
    };
    let heat = |&name: &&'static str| Heat::new(name, GROUP, allocators, |one| launch(name, one));
    services.iter().map(heat).collect()
}

/// Services mostly sleep, so the allocators run side by side unless `serial`.
pub fn run(cache: &Cache, heat: &Heat, rounds: u32, length: Duration, serial: bool) -> Series {
    if heat.name == REDIS {
        LazyLock::force(&redis_load::SCRIPT);
    }
    let mut series = heat.series();
    let mut order: Vec<&Launch> = heat.launches.iter().collect();
    let at_once = if serial { 1 } else { order.len() };
    let mut expected = None;
    for round in 1..=rounds {
        eprintln!("{:18} round {round} of {rounds}", heat.name);
        fastrand::shuffle(&mut order);
        for launches in order.chunks(at_once) {
            let samples = side_by_side(cache, heat.name, launches, length);
            for (launch, sample) in launches.iter().zip(samples) {
                let sample = sample.and_then(|sample| {
                    let checksum = *sample.get("checksum").context("it gave no checksum")?;
                    let same = checksum == *expected.get_or_insert(checksum);
                    ensure!(same, "its output differs from the first run's");
                    Ok(sample)
                });
                series.record(&launch.allocator, sample);
            }
        }
        order.retain(|launch| !series.failures.contains_key(&launch.allocator));
    }
    series
}

fn side_by_side(
    cache: &Cache,
    name: &str,
    launches: &[&Launch],
    length: Duration,
) -> Vec<Result<Sample>> {
    thread::scope(|scope| {
        let mut runs = Vec::new();
        for (place, launch) in (0..).zip(launches) {
            runs.push(scope.spawn(move || {
                thread::sleep(length / STEPS * STAGGER * place);
                run_once(cache, name, launch, length)
            }));
        }
        let runs = runs.into_iter();
        runs.map(|run| run.join().expect("a run reports its errors"))
            .collect()
    })
}
