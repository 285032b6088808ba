//! The services' tables: what each allocator held, and what that cost.

use super::table::{Table, cell};
use crate::estimate::Estimate;
use crate::results::Results;
use crate::service::GROUP;

const MIB: f64 = 1024.0;

/// A title, a figure, its unit, its decimals, and whether a geometric mean suits it.
type Layout = (&'static str, &'static str, f64, usize, bool);

const LAYOUTS: &[Layout] = &[
    ("RSS at the peak, MiB", "peak_kib", MIB, 1, true),
    ("RSS averaged over time, MiB", "mean_kib", MIB, 1, true),
    ("Of that, freed lazily, MiB", "mean_lazy_kib", MIB, 1, false),
    ("RSS at rest, MiB", "rest_kib", MIB, 1, true),
    ("Processor time, s", "processor_seconds", 1.0, 2, true),
    ("Furthest behind time, s", "late_seconds", 1.0, 2, false),
];

pub fn tables(results: &Results) -> Vec<Table> {
    let services = results.group(GROUP);
    let table = |&(title, figure, unit, decimals, has_mean): &Layout| {
        let mut table = Table::new(title, ["service"].into_iter().chain(results.names()));
        let show = |found: Option<Estimate>| {
            cell(found.map(|found| found.map(|value| value / unit)), decimals)
        };
        for series in &services {
            let own = |name| show(series.estimate(name, figure));
            table.row(&series.name, results.names().map(own));
        }
        if has_mean && services.len() > 1 {
            let all = |name| services.iter().map(move |one| one.estimate(name, figure));
            let mean = |name| show(Estimate::geometric_mean(all(name)));
            table.row("**geometric mean**", results.names().map(mean));
        }
        table
    };
    LAYOUTS.iter().map(table).collect()
}
