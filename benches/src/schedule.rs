//! Spends a race's time where it narrows the intervals most.
//!
//! The *contenders* run in every round. The other entries are far behind, or only there
//! for reference, and run in the first few rounds and seldom or never after.

use std::time::{Duration, Instant};

use anyhow::Result;
use clap::{Args, value_parser};

use crate::allocator::{RIVALS, SID};
use crate::cache::Cache;
use crate::names::{HELD_OUT, OURS};
use crate::race::{Heat, Running};
use crate::results::{PROCESSOR, Results, Series, WALL};
use crate::workload::THREADED;

/// Everyone runs in these, whatever the time.
const FIRST_ROUNDS: u32 = 3;
/// After those, everyone runs in one round of so many, on the held-out programs alone.
const FULL_EVERY: u32 = 6;
/// With fewer rounds, an interval may be narrow by luck.
pub const LEAST_ROUNDS: u32 = 10;
const SAVE_EVERY: Duration = Duration::from_secs(30);

/// How long a race goes on.
#[derive(Args)]
pub struct Budget {
    /// Stop after about this long, though not before three rounds
    #[arg(long, default_value_t = 300, value_parser = value_parser!(u64).range(1..=1_000_000))]
    seconds: u64,
    /// A workload is done when its intervals reach no further than this to either side
    #[arg(long, default_value_t = 1.5, value_name = "PERCENT", value_parser = percent)]
    precision: f64,
    /// Exactly this many runs of every allocator on every workload
    #[arg(short, long, conflicts_with = "seconds", value_parser = value_parser!(u32).range(1..=10_000))]
    rounds: Option<u32>,
}

fn percent(text: &str) -> Result<f64, &'static str> {
    let number = text.parse().ok();
    let number = number.filter(|number| (0.01..=100.0).contains(number));
    number.ok_or("give a percentage from 0.01 to 100")
}

/// Beside a rival, the other peers are not contenders. Without one, all entries are.
pub fn contenders<'a>(names: impl Iterator<Item = &'a str>) -> Vec<&'a str> {
    let mut names: Vec<_> = names.collect();
    if names.contains(&OURS) && RIVALS.iter().any(|rival| names.contains(rival)) {
        let is_slow = |name: &str| ["glibc", "jemalloc", "tcmalloc"].contains(&name);
        names.retain(|name| !is_slow(name) && !name.ends_with(SID));
    }
    names
}

/// How far the widest interval between tapmalloc, or else the first contender, and another
/// contender reaches to either side, as a share. None if there is no pair to compare.
pub fn width(series: &Series, contenders: &[&str]) -> Option<f64> {
    let running = || (contenders.iter()).filter(|name| series.samples.contains_key(**name));
    let subject = running().find(|name| **name == OURS).or(running().next())?;
    let mut clocks = vec![PROCESSOR];
    clocks.extend(THREADED.contains(&series.name.as_str()).then_some(WALL));
    let others = running().filter(|name| *name != subject);
    let pairs = others.flat_map(|other| clocks.iter().map(move |clock| (other, clock)));
    let widths = pairs.map(|(other, clock)| {
        let interval = series
            .ratio(subject, other, clock)
            .and_then(|one| one.interval());
        interval.map_or(f64::INFINITY, |(low, high)| (high / low).ln() / 2.0)
    });
    widths.reduce(f64::max)
}

/// How much a heat needs its next round; None if it is done.
///
/// Variance falls fastest for each second where the width over the root of the time spent is
/// greatest. The held-out programs make the headline, so they count double.
fn need(running: &Running, contenders: &[&str], precision: f64) -> Option<f64> {
    let width = width(&running.series, contenders)?;
    if running.rounds < LEAST_ROUNDS {
        // Above any width, so that all heats get there together.
        return Some(1e6 / f64::from(running.rounds));
    }
    let weight = if running.series.group == HELD_OUT {
        2.0
    } else {
        1.0
    };
    (width > precision).then(|| weight * width / running.spent.as_secs_f64().sqrt())
}

pub fn race(cache: &Cache, heats: &[Heat], budget: &Budget, results: &mut Results) -> Result<()> {
    let began = Instant::now();
    let precision = budget.precision / 100.0;
    results.precision = Some(precision);
    let names: Vec<String> = results.names().map(String::from).collect();
    let contenders = contenders(names.iter().map(String::as_str));

    let mut all = Vec::new();
    for heat in heats {
        let mut running = Running::start(cache, heat);
        for _ in 0..budget.rounds.unwrap_or(FIRST_ROUNDS) {
            running.round(cache, |_| true);
        }
        running.show_progress();
        results.add(running.series.clone())?;
        all.push((need(&running, &contenders, precision), running));
    }

    let limit = Duration::from_secs(budget.seconds);
    let mut saved = Instant::now();
    while budget.rounds.is_none() && began.elapsed() < limit {
        let open = all.iter().enumerate();
        let open = open.filter_map(|(index, (need, _))| Some((index, (*need)?)));
        let Some((index, _)) = open.max_by(|left, right| left.1.total_cmp(&right.1)) else {
            break;
        };
        let (priority, running) = &mut all[index];
        let is_full = running.series.group == HELD_OUT
            && (running.rounds + 1 - FIRST_ROUNDS).is_multiple_of(FULL_EVERY);
        running.round(cache, |name| is_full || contenders.contains(&name));
        *priority = need(running, &contenders, precision);
        results.series[index] = running.series.clone();
        if saved.elapsed() > SAVE_EVERY {
            let open = all.iter().filter(|(need, _)| need.is_some()).count();
            eprintln!("{} s: {open} still wide", began.elapsed().as_secs());
            results.save()?;
            saved = Instant::now();
        }
    }
    results.save()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn slow_peers_step_back_only_beside_a_rival() {
        let among = |names: &[&'static str]| contenders(names.iter().copied());
        assert_eq!(among(&["glibc", OURS]), ["glibc", OURS]);
        let field = ["glibc", "glibc-sid", "snmalloc", OURS, "old"];
        assert_eq!(among(&field), ["snmalloc", OURS, "old"]);
    }
}
