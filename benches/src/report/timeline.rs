//! The services as an SVG chart: a panel for each, with every allocator's RSS over time.

use super::svg::{colour, document, line, text, ticks};
use crate::allocator::BACKGROUND;
use crate::names::OURS;
use crate::results::{Results, Series};
use crate::service::{GROUP, READINGS, reading_name};

const LEFT: f64 = 50.0;
const WIDTH: f64 = 700.0;
const LEGEND: f64 = 200.0;
const HEIGHT: f64 = 170.0;
/// Above and below each panel.
const MARGIN: f64 = 32.0;

/// There is a chart only if services ran.
pub fn chart(results: &Results) -> Option<String> {
    let services = results.group(GROUP);
    let names: Vec<&str> = results.names().collect();
    let pitch = HEIGHT + 2.0 * MARGIN;
    let panels = services.iter().enumerate();
    let panels = panels.map(|(row, series)| panel(MARGIN + pitch * row as f64, series, &names));
    let body: String = panels.collect();
    let height = pitch * services.len() as f64;
    (!services.is_empty()).then(|| document(LEFT + WIDTH + LEGEND, height, &body))
}

/// An allocator with a background thread has its twin's colour, dashed.
fn stroke(points: &[(f64, f64)], name: &str, names: &[&str]) -> String {
    let twin = name.strip_suffix(BACKGROUND).unwrap_or(name);
    let place = |wanted| names.iter().position(|other| *other == wanted);
    let colour = colour(place(twin).or(place(name)).unwrap_or(0), twin);
    let width = if twin == OURS { 2.5 } else { 1.3 };
    let dashes = if twin == name { "none" } else { "6 4" };
    let points: Vec<_> = points
        .iter()
        .map(|(x, y)| format!("{x:.1},{y:.1}"))
        .collect();
    format!(
        "<polyline points='{}' fill='none' stroke='{colour}' stroke-width='{width}' \
         stroke-dasharray='{dashes}'/>\n",
        points.join(" ")
    )
}

fn panel(top: f64, series: &Series, names: &[&str]) -> String {
    let curve = |name| -> Option<Vec<f64>> {
        let mib = |reading| Some(series.estimate(name, &reading_name(reading))?.value / 1024.0);
        (1..=READINGS).map(mib).collect()
    };
    let curves = names.iter().filter_map(|&name| Some((name, curve(name)?)));
    let curves: Vec<_> = curves.collect();
    let readings = curves.iter().flat_map(|(_, curve)| curve);
    let most = 1.05 * readings.copied().fold(1.0, f64::max);
    let length = |name: &&str| series.estimate(name, "timetable_seconds");
    let seconds = names.iter().find_map(length).map_or(1.0, |one| one.value);
    let (right, bottom) = (LEFT + WIDTH, top + HEIGHT);
    let y = |mib: f64| bottom - HEIGHT * mib / most;

    let title = format!("{}: RSS in MiB (less is better)", series.name);
    let mut svg = text(LEFT, top - 10.0, "start", &title);
    for mib in ticks(most, 6.0) {
        let colour = if mib == 0.0 { "#333" } else { "#e4e4e4" };
        svg += &line((LEFT, y(mib)), (right, y(mib)), colour);
        svg += &text(LEFT - 8.0, y(mib) + 4.0, "end", &mib.to_string());
    }
    for second in ticks(seconds, 15.0) {
        let x = LEFT + WIDTH * second / seconds;
        svg += &text(x, bottom + 16.0, "middle", &format!("{second} s"));
    }
    for (row, (name, curve)) in curves.iter().enumerate() {
        let x = |reading| LEFT + WIDTH * f64::from(reading) / f64::from(READINGS);
        let points = (1..).zip(curve).map(|(reading, &mib)| (x(reading), y(mib)));
        svg += &stroke(&points.collect::<Vec<_>>(), name, names);
        let level = top + 8.0 + 18.0 * row as f64;
        svg += &stroke(&[(right + 20.0, level), (right + 46.0, level)], name, names);
        svg += &text(right + 52.0, level + 4.0, "start", name);
    }
    svg
}
