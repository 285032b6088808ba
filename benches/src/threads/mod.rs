//! Many threads, in the patterns of `measures/threads.c`.
//!
//! `contention` counts what would keep cores waiting, which any machine can do. `curve`
//! times the patterns, which takes the cores, and `bundle` packs it for a machine with more.

pub mod bundle;
pub mod contention;
pub mod curve;

use anyhow::{Result, ensure};
use clap::{Args, value_parser};

use crate::allocator::Allocator;
use crate::cache::Cache;
use crate::launch::Kind;
use crate::names::check_names;
use crate::race::Heat;

pub const PROGRAM: &str = "measures/threads.c";
const PATTERNS: [&str; 4] = ["private", "fan-out", "fan-in", "all-to-all"];

/// Which patterns run, and on how many threads.
#[derive(Args)]
pub struct Patterns {
    /// Any of private, fan-out, fan-in and all-to-all [default: all]
    #[arg(short, long, value_delimiter = ',', value_name = "NAMES")]
    workloads: Vec<String>,
    /// Numbers of threads [default: 2, 4, 16, 64 and 256 to count; doublings up to the cores to time]
    #[arg(short, long, value_delimiter = ',', value_name = "NUMBERS", value_parser = value_parser!(u32).range(1..=1024))]
    threads: Vec<u32>,
}

impl Patterns {
    /// A heat for each pattern and number of threads, which [`parts`] reads from its name.
    fn heats(
        &self,
        cache: &Cache,
        allocators: &[Allocator],
        group: &'static str,
        usual_threads: Vec<u32>,
        blocks: impl Fn(&str, u32) -> u64,
    ) -> Result<Vec<Heat>> {
        check_names("pattern", &self.workloads, &PATTERNS)?;
        let mut counts = if self.threads.is_empty() {
            usual_threads
        } else {
            self.threads.clone()
        };
        counts.sort_unstable();
        counts.dedup();
        let asked = &self.workloads;
        let is_chosen = |one: &&str| asked.is_empty() || asked.iter().any(|name| name == one);
        let program = cache.program(PROGRAM)?;
        let mut heats = Vec::new();
        for pattern in PATTERNS.into_iter().filter(is_chosen) {
            for &threads in counts
                .iter()
                .filter(|&&count| count > 1 || pattern == "private")
            {
                let name = format!("{pattern}/{threads}").leak();
                heats.push(Heat::new(name, group, allocators, |allocator| {
                    let mut launch = allocator.launch(Kind::Measure);
                    let numbers = [threads.into(), blocks(pattern, threads)];
                    launch.command = vec![program.clone().into(), pattern.into()];
                    (launch.command).extend(numbers.map(|number| number.to_string().into()));
                    launch.limit_seconds = 300;
                    Ok(launch)
                })?);
            }
        }
        ensure!(
            !heats.is_empty(),
            "only the pattern private runs on one thread"
        );
        Ok(heats)
    }
}

/// The pattern and the number of threads in the name of a heat.
pub fn parts(name: &str) -> Option<(&str, u32)> {
    let (pattern, threads) = name.split_once('/')?;
    Some((pattern, threads.parse().ok()?))
}
