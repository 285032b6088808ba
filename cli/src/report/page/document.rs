//! Puts the page's sources and the figures into one HTML file.
//!
//! Text from the trace occurs only in the JSON, which holds no `<` and so cannot end its element.

use std::fmt::Write as _;
use std::io::{self, Write};

use serde_json::{Map, Value, json};

macro_rules! source {
    ($name:literal) => {
        include_str!(concat!("../../../page/", $name))
    };
}

macro_rules! modules {
    ($($name:literal),*) => {
        [$((concat!("page/", $name), source!($name))),*]
    };
}

/// The page's JavaScript modules, under the names by which they import each other.
const MODULES: &[(&str, &str)] = &modules![
    "address.js",
    "buffers.js",
    "chart.js",
    "dom.js",
    "explorer.js",
    "figures.js",
    "flame.js",
    "heatmap.js",
    "layers.js",
    "ledger.js",
    "main.js",
    "mappers.js",
    "measures.js",
    "plot.js",
    "processes.js",
    "range.js",
    "resident.js",
    "sites.js",
    "sizes.js",
    "stacks.js",
    "summary.js",
    "symbols.js",
    "table.js",
    "timeline.js",
    "tree.js",
    "units.js"
];

pub fn write(figures: &Value, output: &mut dyn Write) -> io::Result<()> {
    // An import map lets modules be inlined as they are, with no bundler.
    let imports: Map<_, _> = (MODULES.iter())
        .map(|(name, source)| (name.to_string(), data_url(source).into()))
        .collect();
    let (before, after) = source!("index.html")
        .split_once("<!-- The command puts the styles, figures and scripts here. -->")
        .expect("the template has its marker");
    write!(
        output,
        "{before}<style>{}{}</style>\n\
         <script type=\"application/json\" id=\"figures\">{}</script>\n\
         <script>/*\n{}*/\n{}</script>\n\
         <script type=\"importmap\">{}</script>\n\
         <script type=\"module\">import \"page/main.js\";</script>{after}",
        source!("vendor/uplot/uPlot.min.css"),
        source!("style.css"),
        figures.to_string().replace('<', "\\u003c"),
        source!("vendor/uplot/LICENSE"),
        source!("vendor/uplot/uPlot.iife.min.js"),
        json!({"imports": imports}),
    )
}

fn data_url(source: &str) -> String {
    let mut url = String::from("data:text/javascript;charset=utf-8,");
    for byte in source.bytes() {
        match byte {
            b' '..=b'~' if !b"%#?<".contains(&byte) => url.push(byte.into()),
            _ => _ = write!(url, "%{byte:02x}"),
        }
    }
    url
}
