//! The race as an SVG dot plot: a row for each workload, time beside peak RSS, each
//! as a ratio to the first allocator on a logarithmic axis.

use super::ratios::{large, mean};
use super::svg::{colour, document, line, text};
use crate::allocator::CONTROL;
use crate::estimate::Estimate;
use crate::names::OURS;
use crate::results::{PROCESSOR, Results};

const LABELS: f64 = 140.0;
const PANEL: f64 = 370.0;
const GAP: f64 = 40.0;
const TOP: f64 = 64.0;
const ROW: f64 = 26.0;

fn dot(x: f64, y: f64, index: usize, name: &str) -> String {
    let radius = if name == OURS { 4.5 } else { 3.0 };
    let colour = colour(index, name);
    format!("<circle cx='{x:.1}' cy='{y:.1}' r='{radius}' fill='{colour}'/>\n")
}

/// There is a chart only for a race between at least two allocators.
pub fn chart(results: &Results) -> Option<String> {
    let workloads = results.workloads();
    let mut names = results.names().filter(|name| !name.ends_with(CONTROL));
    let (base, names) = (names.next()?, names.collect::<Vec<_>>());
    if workloads.is_empty() || names.is_empty() {
        return None;
    }
    let width = LABELS + 2.0 * (PANEL + GAP);
    let height = TOP + ROW * (workloads.len() + 2) as f64 + 6.0;
    let mut svg = String::new();
    for (index, name) in names.iter().enumerate() {
        let x = LABELS + 110.0 * index as f64;
        svg += &(dot(x, 16.0, index, name) + &text(x + 9.0, 20.0, "start", name));
    }
    let labels = workloads.iter().map(|series| series.name.as_str());
    for (row, label) in labels.chain(["geometric mean"]).enumerate() {
        let y = TOP + ROW * row as f64;
        if row % 2 == 0 {
            svg += &format!("<rect y='{y}' width='{width}' height='{ROW}' fill='#f4f4f4'/>\n");
        }
        svg += &text(LABELS - 14.0, y + ROW / 2.0 + 4.0, "end", label);
    }

    let panels = [
        ("Processor time", PROCESSOR, workloads.clone(), LABELS),
        (
            "Peak RSS",
            "peak_kib",
            large(&workloads, base),
            LABELS + PANEL + GAP,
        ),
    ];
    for (title, figure, averaged, left) in panels {
        let rows = workloads
            .iter()
            .map(std::slice::from_ref)
            .chain([&averaged[..]]);
        let ratios = |row| {
            names
                .iter()
                .map(|name| mean(row, name, base, figure))
                .collect()
        };
        let title = format!("{title} as a ratio to {base} (less is better)");
        svg += &text(left + PANEL / 2.0, TOP - 12.0, "middle", &title);
        svg += &panel(left, &names, &rows.map(ratios).collect::<Vec<_>>());
    }
    Some(document(width, height, &svg))
}

fn panel(left: f64, names: &[&str], rows: &[Vec<Option<Estimate>>]) -> String {
    let powers = || {
        rows.iter()
            .flatten()
            .flatten()
            .map(|ratio| ratio.value.log2())
    };
    let least = powers().fold(-1.0, f64::min).floor();
    let most = powers().fold(1.0, f64::max).ceil();
    let x = |ratio: f64| left + PANEL * (ratio.log2().clamp(least, most) - least) / (most - least);
    let bottom = TOP + ROW * rows.len() as f64;

    let mut svg = String::new();
    for power in least as i32..=most as i32 {
        let (at, colour) = (
            x(2_f64.powi(power)),
            if power == 0 { "#333" } else { "#ddd" },
        );
        let label = format!(
            "{}{}",
            if power < 0 { "1/" } else { "" },
            2_f64.powi(power.abs())
        );
        svg +=
            &(line((at, TOP), (at, bottom), colour) + &text(at, bottom + 16.0, "middle", &label));
    }
    for (row, ratios) in rows.iter().enumerate() {
        for (index, (name, ratio)) in names.iter().zip(ratios).enumerate() {
            let Some(ratio) = ratio else { continue };
            let y = TOP + ROW * (row as f64 + (index + 1) as f64 / (names.len() + 1) as f64);
            if let Some((low, high)) = ratio.interval() {
                svg += &line((x(low), y), (x(high), y), colour(index, name));
            }
            svg += &dot(x(ratio.value), y, index, name);
        }
    }
    svg
}
