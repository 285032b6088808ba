//! The tables of the patterns of many threads, and the scaling curve.

use super::svg::{colour, document, line, text, ticks};
use super::table::Table;
use crate::names::OURS;
use crate::results::{Results, Series};
use crate::threads::{contention, curve, parts};

const COUNTED: &[(&str, &str)] = &[
    ("Locks taken", "locks"),
    ("Locks waited for", "waits"),
    ("Sleeps on a lock", "sleeps"),
    ("Atomic read-modify-writes", "atomics"),
    (
        "Writes to lines that several threads write",
        "shared_writes",
    ),
    (
        "Writes that take a line over from another thread",
        "takeovers",
    ),
    ("The same, of the busiest line alone", "busiest_line"),
];

const LEFT: f64 = 60.0;
const WIDTH: f64 = 560.0;
const LEGEND: f64 = 170.0;
const HEIGHT: f64 = 190.0;
/// Above and below each panel.
const MARGIN: f64 = 36.0;

/// A pattern, with its series by the number of threads.
type Pattern<'a> = (&'a str, Vec<(u32, &'a Series)>);

fn patterns<'a>(results: &'a Results, group: &str) -> Vec<Pattern<'a>> {
    let all = results.group(group).into_iter();
    let all: Vec<_> = all
        .filter_map(|one| Some((parts(&one.name)?, one)))
        .collect();
    let runs = all.chunk_by(|one, next| one.0.0 == next.0.0);
    runs.map(|run| {
        let points = run.iter().map(|&((_, threads), series)| (threads, series));
        (run[0].0.0, points.collect())
    })
    .collect()
}

pub fn tables(results: &Results) -> Vec<Table> {
    let counted = COUNTED.iter().map(|(what, figure)| {
        let title = format!("{what}, for each 1,000 calls");
        table(results, contention::GROUP, &title, figure, 2)
    });
    let timed = table(
        results,
        curve::GROUP,
        "Millions of calls a second",
        curve::FIGURE,
        0,
    );
    counted.chain([timed]).collect()
}

fn table(results: &Results, group: &str, title: &str, figure: &str, decimals: usize) -> Table {
    let patterns = patterns(results, group);
    let points = patterns.iter().flat_map(|(_, points)| points);
    let mut counts: Vec<u32> = points.map(|point| point.0).collect();
    counts.sort_unstable();
    counts.dedup();
    let columns: Vec<_> = counts.iter().map(u32::to_string).collect();
    let heading = ["threads"]
        .into_iter()
        .chain(columns.iter().map(String::as_str));
    let mut table = Table::new(title, heading);
    for (pattern, points) in &patterns {
        for name in results.names() {
            let at = |threads: &u32| {
                let (_, series) = points.iter().find(|point| point.0 == *threads)?;
                Some(series.estimate(name, figure)?.show(decimals))
            };
            let cells: Vec<_> = counts.iter().map(at).collect();
            if cells.iter().any(Option::is_some) {
                let cells = cells.into_iter().map(|cell| cell.unwrap_or("–".into()));
                table.row(&format!("{pattern}, {name}"), cells);
            }
        }
    }
    table
}

/// There is a chart only if the patterns were timed.
pub fn chart(results: &Results) -> Option<String> {
    let patterns = patterns(results, curve::GROUP);
    let names: Vec<&str> = results.names().collect();
    let pitch = HEIGHT + 2.0 * MARGIN;
    let panels = patterns.iter().enumerate();
    let panels = panels.map(|(row, pattern)| panel(MARGIN + pitch * row as f64, pattern, &names));
    let (body, height): (String, _) = (panels.collect(), pitch * patterns.len() as f64);
    (!patterns.is_empty()).then(|| document(LEFT + WIDTH + LEGEND, height, &body))
}

fn panel(top: f64, (pattern, points): &Pattern, names: &[&str]) -> String {
    let rates = |name| {
        let rate = move |&(threads, series): &(u32, &Series)| {
            Some((threads, series.estimate(name, curve::FIGURE)?.value))
        };
        points.iter().filter_map(rate)
    };
    let all = names.iter().flat_map(|&name| rates(name));
    let most = 1.05 * all.map(|(_, rate)| rate).fold(1.0, f64::max);
    let doublings = points.iter().map(|point| f64::from(point.0).log2());
    let (right, bottom, last) = (LEFT + WIDTH, top + HEIGHT, doublings.fold(1.0, f64::max));
    let x = |threads: u32| LEFT + WIDTH * f64::from(threads).log2() / last;
    let y = |rate: f64| bottom - HEIGHT * rate / most;

    let title = format!("{pattern}: millions of calls a second by threads (more is better)");
    let mut svg = text(LEFT, top - 10.0, "start", &title);
    for rate in ticks(most, 6.0) {
        let colour = if rate == 0.0 { "#333" } else { "#e4e4e4" };
        svg += &line((LEFT, y(rate)), (right, y(rate)), colour);
        svg += &text(LEFT - 8.0, y(rate) + 4.0, "end", &rate.to_string());
    }
    for &(threads, _) in points {
        svg += &text(x(threads), bottom + 16.0, "middle", &threads.to_string());
    }
    for (index, &name) in names.iter().enumerate() {
        let (colour, width) = (colour(index, name), if name == OURS { 2.5 } else { 1.3 });
        let dot = |(x, y): (f64, f64)| {
            format!("<circle cx='{x:.1}' cy='{y:.1}' r='3' fill='{colour}'/>\n")
        };
        let places: Vec<_> = rates(name)
            .map(|(threads, rate)| (x(threads), y(rate)))
            .collect();
        let path: String = places
            .iter()
            .map(|(x, y)| format!("{x:.1},{y:.1} "))
            .collect();
        svg += &format!(
            "<polyline points='{path}' fill='none' stroke='{colour}' stroke-width='{width}'/>\n"
        );
        let level = top + 8.0 + 18.0 * index as f64;
        svg.extend(places.into_iter().chain([(right + 30.0, level)]).map(dot));
        svg += &text(right + 40.0, level + 4.0, "start", name);
    }
    svg
}
