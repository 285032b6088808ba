//! A Markdown table.

use crate::estimate::Estimate;

pub(super) fn cell(estimate: Option<Estimate>, decimals: usize) -> String {
    estimate.map_or("–".into(), |estimate| estimate.show(decimals))
}

pub(super) struct Table {
    title: String,
    /// The first is the heading.
    pub(super) rows: Vec<Vec<String>>,
}

impl Table {
    pub(super) fn new<'a>(title: &str, heading: impl IntoIterator<Item = &'a str>) -> Self {
        Self {
            title: title.into(),
            rows: vec![heading.into_iter().map(String::from).collect()],
        }
    }

    pub(super) fn row(&mut self, label: &str, cells: impl IntoIterator<Item = String>) {
        self.rows
            .push([label.into()].into_iter().chain(cells).collect());
    }

    /// Padded, so that it reads in a terminal too. A table without rows is left out.
    pub(super) fn markdown(&self) -> String {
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
