//! The programs in `measures/`, which report figures of their own.

use std::thread;

use anyhow::Result;

use crate::allocator::Allocator;
use crate::cache::Cache;
use crate::launch::{Kind, Launch};
use crate::names::check_names;
use crate::race::{self, Heat};
use crate::results::Series;

pub struct Measure {
    name: &'static str,
    /// The program, which is also the name that users choose it by.
    program: &'static str,
    arguments: &'static [&'static str],
}

const fn measure(
    name: &'static str,
    program: &'static str,
    arguments: &'static [&'static str],
) -> Measure {
    Measure {
        name,
        program,
        arguments,
    }
}

const ALL: &[Measure] = &[
    measure("tiny-size", "tiny", &["size"]),
    measure("tiny-start", "tiny", &[]),
    measure("burst", "burst", &[]),
    measure("latency", "latency", &[]),
    measure("scaling", "scaling", &["40000", "2"]),
    measure("scaling-heap", "scaling", &["400000", "2"]),
    measure("scaling-threads", "scaling", &["40000", "20"]),
];

pub fn choose(names: &[String]) -> Result<Vec<&'static Measure>> {
    let mut known: Vec<_> = ALL.iter().map(|measure| measure.program).collect();
    known.dedup();
    check_names("measure", names, &known)?;
    let chosen = |one: &&Measure| names.is_empty() || names.iter().any(|name| name == one.program);
    Ok(ALL.iter().filter(chosen).collect())
}

fn launch(
    cache: &Cache,
    program: &str,
    arguments: &[&str],
    allocator: &Allocator,
) -> Result<Launch> {
    let mut launch = allocator.launch(Kind::Measure);
    let program = cache.program(&format!("measures/{program}.c"))?;
    launch.command.push(program.into());
    launch.command.extend(arguments.iter().map(From::from));
    Ok(launch)
}

pub fn prepare(
    cache: &Cache,
    measures: &[&Measure],
    allocators: &[Allocator],
) -> Result<Vec<Heat>> {
    let heat = |measure: &&Measure| {
        Heat::new(measure.name, "measure", allocators, |allocator| {
            launch(cache, measure.program, measure.arguments, allocator)
        })
    };
    measures.iter().map(heat).collect()
}

/// A tiny program's runs are cheap and noisy; a burst's are long and alike.
pub fn run(cache: &Cache, heat: &Heat, rounds: u32) -> Series {
    let rounds = match heat.name {
        "tiny-size" => rounds * 20,
        "tiny-start" => rounds * 120,
        "latency" => rounds * 2 + 1,
        "burst" => rounds.div_ceil(5),
        _ => rounds,
    };
    race::run(cache, heat, rounds)
}

pub fn prepare_soak(cache: &Cache, seconds: u32, allocators: &[Allocator]) -> Result<Heat> {
    Heat::new("soak", "measure", allocators, |allocator| {
        let mut launch = launch(cache, "soak", &[&seconds.to_string()], allocator)?;
        launch.limit_seconds = 2 * seconds + 300;
        Ok(launch)
    })
}

/// The soak measures RSS alone, so the allocators need not take turns.
pub fn soak(cache: &Cache, heat: &Heat, serial: bool) -> Series {
    let mut series = heat.series();
    let at_once = if serial { 1 } else { heat.launches.len() };
    for launches in heat.launches.chunks(at_once) {
        thread::scope(|scope| {
            let start = |launch| (launch, scope.spawn(move || Launch::run(launch, cache)));
            for (launch, run) in launches.iter().map(start).collect::<Vec<_>>() {
                let outcome = run.join().expect("a launch reports its errors");
                series.record(&launch.allocator, outcome.map(|outcome| outcome.sample));
            }
        });
    }
    series
}
