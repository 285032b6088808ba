//! Turns results into Markdown and SVG. Nothing here runs or reads anything.

mod chart;
mod figures;
mod ratios;
mod services;
mod svg;
mod table;
mod threads;
mod timeline;
mod verdicts;

use self::table::Table;
use crate::results::Results;

/// The chart of a race, of services or of scaling; other results have none.
pub fn chart(results: &Results) -> Option<String> {
    let charts = [chart::chart, timeline::chart, threads::chart];
    charts.iter().find_map(|chart| chart(results))
}

pub fn markdown(results: &Results) -> String {
    let entries = results.entries.iter();
    let entries: Vec<_> = entries
        .map(|entry| format!("{} ({})", entry.name, entry.origin))
        .collect();
    let mut text = format!("{}.\n{}.\n", results.machine, entries.join(", "));
    let mut runs = results
        .series
        .iter()
        .flat_map(|series| series.samples.values());
    if runs.any(|runs| runs.len() > 1) {
        text += "Ratios are paired by round. From three rounds on, brackets hold a 90% interval.\n";
    }

    let mut failures = Table::new("Failures", ["program", "allocator", "cause"]);
    for series in &results.series {
        for (allocator, cause) in &series.failures {
            failures.row(
                &series.name,
                [allocator.clone(), cause.replace(['\n', '|'], " ")],
            );
        }
    }
    let mut tables = ratios::tables(results);
    tables.extend(figures::tables(results));
    tables.extend(services::tables(results));
    tables.extend(threads::tables(results));
    tables.extend([verdicts::table(results), failures]);
    text + &tables.iter().map(Table::markdown).collect::<String>()
}
