//! Turns results into Markdown and SVG. Nothing here runs or reads anything.

mod chart;
mod figures;
mod ratios;
mod verdicts;

pub use chart::chart;

use crate::estimate::Estimate;
use crate::results::Results;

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
        text += "Medians; from three rounds on, with 90% bootstrap intervals in brackets.\n";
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
    tables.extend([verdicts::table(results), failures]);
    text + &tables.iter().map(Table::markdown).collect::<String>()
}

fn cell(estimate: Option<Estimate>, decimals: usize) -> String {
    estimate.map_or("–".into(), |estimate| estimate.show(decimals))
}

struct Table {
    title: String,
    /// The first is the heading.
    rows: Vec<Vec<String>>,
}

impl Table {
    fn new<'a>(title: &str, heading: impl IntoIterator<Item = &'a str>) -> Self {
        Self {
            title: title.into(),
            rows: vec![heading.into_iter().map(String::from).collect()],
        }
    }

    fn row(&mut self, label: &str, cells: impl IntoIterator<Item = String>) {
        self.rows
            .push([label.into()].into_iter().chain(cells).collect());
    }

    /// Padded, so that it reads in a terminal too. A table without rows is left out.
    fn markdown(&self) -> String {
        if self.rows.len() == 1 {
            return String::new();
        }
        let width = |column: usize| {
            self.rows
                .iter()
                .map(|row| row[column].chars().count())
                .max()
        };
        let widths: Vec<usize> = (0..self.rows[0].len()).filter_map(width).collect();
        let line = |row: &Vec<String>| {
            let cells = row.iter().zip(&widths);
            let cells: String = cells
                .map(|(cell, &width)| format!("| {cell:width$} "))
                .collect();
            cells + "|\n"
        };
        let mut lines: Vec<String> = self.rows.iter().map(line).collect();
        lines.insert(
            1,
            line(
                &widths
                    .iter()
                    .map(|&width| "-".repeat(width.max(1)))
                    .collect(),
            ),
        );
        format!("\n### {}\n\n{}", self.title, lines.concat())
    }
}
