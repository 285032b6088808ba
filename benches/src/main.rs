//! Races tapmalloc against other allocators. `benches/README.md` has the method.
//!
//! `cache`, `peers` and `real` build and find things; `allocator` and `workload` say what
//! races; `launch` runs one program once; `race` with its `schedule`, `measures`, `service`,
//! `counts`, `simulation` and `threads` take the samples that `results` holds; `report` turns those
//! into tables and a chart.

mod allocator;
mod cache;
mod callgrind;
mod counts;
mod dns;
mod estimate;
mod launch;
mod measures;
mod names;
mod peers;
mod race;
mod real;
mod redis;
mod report;
mod results;
mod schedule;
mod service;
mod simulation;
mod threads;
mod workload;

use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Duration;

use anyhow::{Result, ensure};
use clap::{Args, Parser, Subcommand, value_parser};

use allocator::{Allocator, Field, RIVALS};
use cache::Cache;
use names::OURS;
use race::Heat;
use results::{Results, Series};
use threads::{Patterns, bundle, contention, curve};

/// Races tapmalloc against other allocators. Tables go to stdout, progress to stderr.
#[derive(Parser)]
#[command(bin_name = "benches/run")]
struct Options {
    #[command(subcommand)]
    action: Action,
    /// Where built peers, workloads and results are kept [default: target/race]
    #[arg(long, global = true, env = "RACE_CACHE", value_name = "FOLDER")]
    cache: Option<PathBuf>,
}

#[derive(Subcommand)]
enum Action {
    /// Time, peak RSS and page faults of every workload
    Race {
        /// Workloads, or the groups synthetic, tuning, held-out and rust [default: all]
        #[arg(short, long, value_delimiter = ',', value_name = "NAMES")]
        workloads: Vec<String>,
        /// The allocator that also races against itself, or none [default: the last]
        #[arg(long, value_name = "NAME")]
        control: Option<String>,
        #[command(flatten)]
        budget: schedule::Budget,
        #[command(flatten)]
        common: Common,
    },
    /// A tiny program, RSS after a burst, latency, and ten times the heap or the threads
    Measure {
        /// Any of tiny, burst, latency and scaling [default: all]
        #[arg(short, long, value_delimiter = ',', value_name = "NAMES")]
        workloads: Vec<String>,
        #[command(flatten)]
        rounds: Rounds,
        #[command(flatten)]
        common: Common,
    },
    /// RSS under shifting sizes and thread churn, all allocators at the same time
    Soak {
        /// How long it runs
        #[arg(long, default_value_t = 600, value_parser = value_parser!(u32).range(1..=1_000_000))]
        seconds: u32,
        /// Run one allocator after another
        #[arg(long)]
        serial: bool,
        #[command(flatten)]
        common: Common,
    },
    /// RSS over time of services that work in bursts and then idle
    Service {
        /// Any of bursts, pools, cache, redis and tokio [default: all]
        #[arg(short, long, value_delimiter = ',', value_name = "NAMES")]
        workloads: Vec<String>,
        /// Runs of each allocator on each service
        #[arg(short, long, default_value_t = 2, value_parser = value_parser!(u32).range(1..=10_000))]
        rounds: u32,
        /// How long each run lasts; the work stays the same
        #[arg(long, default_value_t = 15, value_parser = value_parser!(u64).range(1..=100_000))]
        seconds: u64,
        /// Run one allocator after another
        #[arg(long)]
        serial: bool,
        #[command(flatten)]
        common: Common,
    },
    /// Instructions per call, counted by callgrind
    Count {
        /// The interfaces c and rust [default: both]
        #[arg(short, long, value_delimiter = ',', value_name = "NAMES")]
        workloads: Vec<String>,
        #[command(flatten)]
        common: Common,
    },
    /// The allocator's own instructions, cache misses, page faults and system calls
    Simulate {
        /// Workloads, or the groups synthetic, tuning and held-out
        #[arg(
            short,
            long,
            value_delimiter = ',',
            value_name = "NAMES",
            default_value = "tuning"
        )]
        workloads: Vec<String>,
        #[command(flatten)]
        settings: simulation::Settings,
        #[command(flatten)]
        common: Common,
    },
    /// Locks, waits and writes to shared cache lines, with 2 to 256 threads
    Contention {
        #[command(flatten)]
        patterns: Patterns,
        #[command(flatten)]
        common: Common,
    },
    /// The scaling curve: calls a second, from one thread to one for each core
    Scale {
        #[command(flatten)]
        patterns: Patterns,
        #[command(flatten)]
        rounds: Rounds,
        /// Measure nothing, and make a folder that draws the curve on another machine
        #[arg(long, value_name = "FOLDER", conflicts_with_all = ["workloads", "threads", "rounds", "output", "bundled"])]
        bundle: Option<PathBuf>,
        /// For a bundle's own script
        #[arg(long, hide = true)]
        bundled: Option<PathBuf>,
        #[command(flatten)]
        common: Common,
    },
    /// Criterion micro-benchmarks of tapmalloc, glibc and mimalloc through GlobalAlloc
    Micro {
        /// For Criterion: a filter such as pair/64, and flags such as --quick
        #[arg(allow_hyphen_values = true)]
        arguments: Vec<String>,
    },
    /// Print the tables of saved results again, and redraw the chart beside them
    Report {
        /// A JSON file that another command saved
        file: PathBuf,
    },
}

#[derive(Args)]
struct Rounds {
    /// Runs of each allocator on each workload
    #[arg(short, long, default_value_t = 5, value_parser = value_parser!(u32).range(1..=10_000))]
    rounds: u32,
}

#[derive(Args)]
struct Common {
    #[command(flatten)]
    field: Field,
    /// Where to save the samples; the chart goes beside them [default: in the cache]
    #[arg(short, long, value_name = "FILE.json")]
    output: Option<PathBuf>,
    /// Build everything that the command needs, and measure nothing
    #[arg(long)]
    build_only: bool,
}

impl Common {
    /// Runs the heats, and prints and saves what they give.
    fn hold(
        self,
        cache: &Cache,
        allocators: &[Allocator],
        heats: &[Heat],
        run: impl Fn(&Heat) -> Series,
    ) -> Result<()> {
        self.fill(cache, allocators, |results| {
            heats.iter().try_for_each(|heat| results.add(run(heat)))
        })
    }

    /// The same, where `run` takes the heats in an order of its own.
    fn fill(
        self,
        cache: &Cache,
        allocators: &[Allocator],
        run: impl FnOnce(&mut Results) -> Result<()>,
    ) -> Result<()> {
        if self.build_only {
            return Ok(());
        }
        let path = self.output.unwrap_or_else(|| cache.results());
        let mut results = Results::new(path, allocators.iter().map(Allocator::entry).collect())?;
        run(&mut results)?;
        publish(&results)
    }
}

fn main() -> ExitCode {
    match run(Options::parse()) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("error: {error:#}");
            ExitCode::FAILURE
        }
    }
}

fn run(options: Options) -> Result<()> {
    let cache = &match &options.action {
        Action::Scale {
            bundled: Some(folder),
            ..
        } => Cache::open_bundle(folder)?,
        _ => Cache::open(options.cache)?,
    };
    match options.action {
        Action::Race {
            workloads,
            control,
            budget,
            mut common,
        } => {
            let workloads = workload::choose(&workloads)?;
            common.field.default_to(allocator::for_race());
            let mut allocators = common.field.gather(cache, false)?;
            allocator::add_control(&mut allocators, control.as_deref())?;
            let heats = race::prepare(cache, &workloads, &allocators)?;
            common.fill(cache, &allocators, |results| {
                schedule::race(cache, &heats, &budget, results)
            })
        }
        Action::Measure {
            workloads,
            rounds: Rounds { rounds },
            common,
        } => {
            let measures = measures::choose(&workloads)?;
            let allocators = common.field.gather(cache, false)?;
            let heats = measures::prepare(cache, &measures, &allocators)?;
            common.hold(cache, &allocators, &heats, |heat| {
                measures::run(cache, heat, rounds)
            })
        }
        Action::Soak {
            seconds,
            serial,
            common,
        } => {
            let allocators = common.field.gather(cache, false)?;
            let heats = [measures::prepare_soak(cache, seconds, &allocators)?];
            common.hold(cache, &allocators, &heats, |heat| {
                measures::soak(cache, heat, serial)
            })
        }
        Action::Service {
            workloads,
            rounds,
            seconds,
            serial,
            mut common,
        } => {
            let (services, length) = (service::choose(&workloads)?, Duration::from_secs(seconds));
            common.field.default_to(allocator::for_services());
            let allocators = common.field.gather(cache, false)?;
            let heats = service::prepare(cache, &services, &allocators, length)?;
            common.hold(cache, &allocators, &heats, |heat| {
                service::run(cache, heat, rounds, length, serial)
            })
        }
        Action::Count { workloads, common } => {
            let allocators = counts::with_instruments(common.field.gather(cache, true)?);
            let heats = counts::prepare(cache, &workloads, &allocators)?;
            common.hold(cache, &allocators, &heats, |heat| counts::run(cache, heat))
        }
        Action::Simulate {
            workloads,
            settings,
            mut common,
        } => {
            let workloads = workload::choose(&workloads)?;
            common.field.default_to(RIVALS.into_iter().chain([OURS]));
            let allocators = common.field.gather(cache, true)?;
            let heats = simulation::prepare(cache, &workloads, &allocators, &settings)?;
            common.fill(cache, &allocators, |results| {
                simulation::run(cache, &heats, &allocators, &settings, results)
            })
        }
        Action::Contention {
            patterns,
            mut common,
        } => {
            common.field.default_to(RIVALS.into_iter().chain([OURS]));
            let allocators = common.field.gather(cache, true)?;
            let heats = contention::prepare(cache, &patterns, &allocators)?;
            common.hold(cache, &allocators, &heats, |heat| {
                contention::run(cache, heat)
            })
        }
        Action::Scale {
            patterns,
            rounds: Rounds { rounds },
            bundle,
            bundled,
            common,
        } => {
            let allocators = match bundled {
                Some(folder) => common.field.choose(cache, bundle::unpack(&folder)?)?,
                None => common.field.gather(cache, false)?,
            };
            if let Some(folder) = bundle {
                return bundle::pack(cache, &allocators, &folder);
            }
            let heats = curve::prepare(cache, &patterns, &allocators)?;
            common.hold(cache, &allocators, &heats, |heat| {
                race::run(cache, heat, rounds)
            })
        }
        Action::Micro { arguments } => {
            let mut bench = cache::cargo();
            bench.args(["bench", "--package=tapmalloc-bench-programs"]);
            bench.args(["--features=micro", "--bench=micro", "--"]);
            let status = bench.args(arguments).status()?;
            ensure!(status.success(), "cargo bench failed");
            Ok(())
        }
        Action::Report { file } => publish(&Results::load(file)?),
    }
}

fn publish(results: &Results) -> Result<()> {
    print!("{}", report::markdown(results));
    eprintln!("samples: {}", results.path.display());
    if let Some(chart) = report::chart(results) {
        let path = results.path.with_extension("svg");
        results::write(&path, &chart)?;
        eprintln!("chart: {}", path.display());
    }
    let failures: usize = results.series.iter().map(|one| one.failures.len()).sum();
    ensure!(failures == 0, "{failures} failed: see Failures above");
    Ok(())
}
