//! The race's tables.

use super::table::{Table, cell};
use crate::estimate::Estimate;
use crate::names::OURS;
use crate::results::{PROCESSOR, Results, Series, WALL};
use crate::schedule::{self, LEAST_ROUNDS};
use crate::workload::THREADED;

/// Below this, RSS is mostly code and says little about the heap.
const LARGE_KIB: f64 = 10e6 / 1024.0;

pub fn mean(workloads: &[&Series], allocator: &str, other: &str, figure: &str) -> Option<Estimate> {
    let ratios = workloads
        .iter()
        .map(|series| series.ratio(allocator, other, figure));
    Estimate::geometric_mean(ratios)
}

/// The workloads that peak above 10 MB on `allocator`.
pub fn large<'a>(workloads: &[&'a Series], allocator: &str) -> Vec<&'a Series> {
    let is_small = |peak: Estimate| peak.value <= LARGE_KIB;
    let large = |series: &&Series| !series.estimate(allocator, "peak_kib").is_some_and(is_small);
    workloads.iter().copied().filter(large).collect()
}

pub fn threaded<'a>(workloads: &[&'a Series]) -> Vec<&'a Series> {
    let is_threaded = |series: &&Series| THREADED.contains(&series.name.as_str());
    workloads.iter().copied().filter(is_threaded).collect()
}

/// The rows of means under a table: one for each group, and one for all.
fn means<'a>(workloads: &'a [&'a Series]) -> Vec<(String, &'a [&'a Series])> {
    let groups = workloads.chunk_by(|one, next| one.group == next.group);
    let groups = groups.filter(|group| group.len() < workloads.len());
    let rows = groups.map(|group| (format!("*{}*", group[0].group), group));
    let all = (!workloads.is_empty()).then(|| ("**geometric mean**".into(), workloads));
    rows.chain(all).collect()
}

pub fn tables(results: &Results) -> Vec<Table> {
    let all = results.workloads();
    let Some(base) = results.names().next().filter(|_| !all.is_empty()) else {
        return Vec::new();
    };
    let threaded = threaded(&all);
    let time = |title, figure, workloads| {
        let title = (title, "ms", 1000.0);
        to_first(results, title, figure, workloads, &means(workloads))
    };
    let above = large(&all, base);
    let above = [("**geometric mean, above 10 MB**".into(), &above[..])];
    let in_mib = ("Peak RSS", "MiB", 1.0 / 1024.0);
    vec![
        head_to_head(results, &all),
        time("Processor time", PROCESSOR, &all),
        time("Wall time where threads work together", WALL, &threaded),
        to_first(results, in_mib, "peak_kib", &all, &above),
        user_and_system(results, &all),
    ]
}

/// Each entry as a ratio to the first, whose own figure is in `unit`.
fn to_first(
    results: &Results,
    (title, unit, scale): (&str, &str, f64),
    figure: &str,
    workloads: &[&Series],
    means: &[(String, &[&Series])],
) -> Table {
    let base = results.names().next().unwrap_or_default();
    let others = || results.names().skip(1);
    let first = format!("{base}, {unit}");
    let heading = [vec!["workload", &first], others().collect()].concat();
    let mut table = Table::new(&format!("{title}, as a ratio to {base}"), heading);
    for series in workloads {
        let own = series.estimate(base, figure);
        let own = own.map_or("–".into(), |own| format!("{:.1}", own.value * scale));
        let cells = others().map(|name| cell(series.ratio(name, base, figure), 2));
        table.row(&series.name, [own].into_iter().chain(cells));
    }
    for (label, workloads) in means {
        let cells = others().map(|name| cell(mean(workloads, name, base, figure), 3));
        table.row(label, [String::new()].into_iter().chain(cells));
    }
    table
}

/// tapmalloc over each of the entries that ran in every round, and how sharp that got.
fn head_to_head(results: &Results, workloads: &[&Series]) -> Table {
    let contenders = schedule::contenders(results.names());
    let others = || contenders.iter().copied().filter(|name| *name != OURS);
    let heading = ["workload"].into_iter().chain(others());
    let title = "Processor time of tapmalloc over each contender's";
    let mut table = Table::new(title, heading.chain(["rounds", "widest interval"]));
    if !contenders.contains(&OURS) || contenders.len() == 1 {
        return table;
    }
    let cells = |workloads: &[&Series]| -> Vec<_> {
        let ratio = |name| cell(mean(workloads, OURS, name, PROCESSOR), 3);
        others().map(ratio).collect()
    };
    for &series in workloads {
        let rounds = series.samples.get(OURS).map_or(0, Vec::len);
        let width = schedule::width(series, &contenders).filter(|width| width.is_finite());
        let note = match width.zip(results.precision) {
            None => "–".into(),
            Some((width, wanted)) => {
                let is_narrow = width <= wanted && rounds >= LEAST_ROUNDS as usize;
                let remark = if is_narrow { "" } else { ", stayed wide" };
                format!("±{:.1}%{remark}", 100.0 * width)
            }
        };
        let row = [cells(&[series]), vec![rounds.to_string(), note]];
        table.row(&series.name, row.concat());
    }
    for (label, group) in means(workloads) {
        table.row(&label, [cells(group), vec![String::new(); 2]].concat());
    }
    table
}

/// Means, since most kernels tell user from system time by sampling at each tick.
fn user_and_system(results: &Results, workloads: &[&Series]) -> Table {
    let heading = ["workload"].into_iter().chain(results.names());
    let mut table = Table::new(
        "User + system time in ms / page faults in thousands",
        heading,
    );
    for series in workloads {
        let text = |name| {
            let all = 1000.0 * series.mean(name, PROCESSOR)?;
            let system = 1000.0 * series.mean(name, "system_seconds")?;
            let faults = series.mean(name, "faults")? / 1000.0;
            Some(format!("{:.0} + {system:.0} / {faults:.1}", all - system))
        };
        let cells = results.names().map(|name| text(name).unwrap_or("–".into()));
        table.row(&series.name, cells);
    }
    table
}
