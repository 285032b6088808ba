//! The race's tables: each workload as a ratio to the first allocator.

use super::table::{Table, cell};
use crate::estimate::Estimate;
use crate::results::{Results, Series};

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

pub fn tables(results: &Results) -> Vec<Table> {
    let workloads = results.workloads();
    let Some(base) = results.names().next().filter(|_| !workloads.is_empty()) else {
        return Vec::new();
    };
    let others = || results.names().skip(1);
    let ratios = |title: &str, figure, unit: &str, scale: f64, decimals| {
        let first = format!("{base}, {unit}");
        let heading = [vec!["workload", &first], others().collect()].concat();
        let mut table = Table::new(&format!("{title}, as a ratio to {base}"), heading);
        for series in &workloads {
            let own = series.estimate(base, figure);
            let own = cell(own.map(|own| own.map(|value| value * scale)), decimals);
            let cells = others().map(|name| cell(series.ratio(name, base, figure), 2));
            table.row(&series.name, [own].into_iter().chain(cells));
        }
        table
    };
    let add_mean = |table: &mut Table, label: &str, workloads: &[&Series], figure| {
        let cells = others().map(|name| cell(mean(workloads, name, base, figure), 3));
        table.row(label, [String::new()].into_iter().chain(cells));
    };

    let mut time = ratios("Time", "seconds", "s", 1.0, 2);
    let groups: Vec<_> = workloads
        .chunk_by(|one, next| one.group == next.group)
        .collect();
    for group in groups.iter().filter(|_| groups.len() > 1) {
        add_mean(
            &mut time,
            &format!("*{}*", group[0].group),
            group,
            "seconds",
        );
    }
    add_mean(&mut time, "**geometric mean**", &workloads, "seconds");

    let mut peak = ratios("Peak RSS", "peak_kib", "MiB", 1.0 / 1024.0, 1);
    let above = large(&workloads, base);
    add_mean(
        &mut peak,
        "**geometric mean, above 10 MB**",
        &above,
        "peak_kib",
    );

    let heading = ["workload"].into_iter().chain(results.names());
    let mut faults = Table::new("Page faults in thousands / seconds in the kernel", heading);
    for series in &workloads {
        let both = |name| {
            let faults = series.estimate(name, "faults")?.value / 1000.0;
            let kernel = series.estimate(name, "system_seconds")?.value;
            Some(format!("{faults:.1} / {kernel:.2}"))
        };
        faults.row(
            &series.name,
            results.names().map(|name| both(name).unwrap_or("–".into())),
        );
    }
    vec![time, peak, faults]
}
