//! What the charts share.

use crate::names::OURS;

/// Told apart with any kind of colour vision.
const COLOURS: [&str; 6] = [
    "#999999", "#cc79a7", "#0072b2", "#009e73", "#e6c200", "#56b4e9",
];
const OUR_COLOUR: &str = "#d55e00";

pub fn text(x: f64, y: f64, anchor: &str, words: &str) -> String {
    let words = words.replace('&', "&amp;").replace('<', "&lt;");
    format!("<text x='{x:.1}' y='{y:.1}' text-anchor='{anchor}'>{words}</text>\n")
}

pub fn line(from: (f64, f64), to: (f64, f64), colour: &str) -> String {
    let ((x1, y1), (x2, y2)) = (from, to);
    format!("<path d='M{x1:.1} {y1:.1}L{x2:.1} {y2:.1}' stroke='{colour}'/>\n")
}

pub fn colour(index: usize, name: &str) -> &'static str {
    if name == OURS {
        OUR_COLOUR
    } else {
        COLOURS[index % COLOURS.len()]
    }
}

pub fn document(width: f64, height: f64, body: &str) -> String {
    format!(
        "<svg xmlns='http://www.w3.org/2000/svg' viewBox='0 0 {width} {height}' \
         font-family='sans-serif' font-size='12'>\n<rect width='100%' height='100%' fill='white'/>\n\
         {body}</svg>\n"
    )
}

/// Round numbers from 0 to `most`, at most `count` apart from 0.
pub fn ticks(most: f64, count: f64) -> impl Iterator<Item = f64> {
    let power = 10_f64.powf((most / count).log10().floor()).max(1.0);
    let mut gaps = [1.0, 2.0, 5.0].into_iter().map(|digit| digit * power);
    let gap = gaps.find(|gap| gap * count >= most).unwrap_or(10.0 * power);
    (0..=(most / gap) as u32).map(move |tick| f64::from(tick) * gap)
}
