//! The tables of the measures, the soak and the counts, which give plain figures.

use super::table::{Table, cell};
use crate::results::{PROCESSOR, Results, WALL};
use crate::simulation;

/// A label, a series and one of its figures.
type Row = (&'static str, &'static str, &'static str);

struct Layout {
    title: &'static str,
    scale: f64,
    decimals: usize,
    rows: &'static [Row],
}

const LAYOUTS: &[Layout] = &[
    Layout {
        title: "A tiny program's memory, KiB",
        scale: 1.0,
        decimals: 0,
        rows: &[
            ("resident", "tiny-size", "resident_kib"),
            ("of that, anonymous", "tiny-size", "anonymous_kib"),
        ],
    },
    Layout {
        title: "A tiny program's time, ms",
        scale: 1000.0,
        decimals: 3,
        rows: &[
            ("fork to exit", "tiny-start", WALL),
            ("on a processor", "tiny-start", PROCESSOR),
        ],
    },
    Layout {
        title: "RSS around a burst of 256 MiB, MiB",
        scale: 1.0 / 1024.0,
        decimals: 1,
        rows: &[
            ("at its height", "burst", "burst_kib"),
            ("just freed", "burst", "freed_kib"),
            ("0.1 s later", "burst", "after_100_ms_kib"),
            ("1 s later", "burst", "after_1000_ms_kib"),
            ("3 s later", "burst", "after_3000_ms_kib"),
        ],
    },
    Layout {
        title: "Latency of one call, ns",
        scale: 1.0,
        decimals: 0,
        rows: &[
            ("median", "latency", "median_ns"),
            ("99th percentile", "latency", "p99_ns"),
            ("99.99th percentile", "latency", "p9999_ns"),
            ("longest", "latency", "longest_ns"),
            ("longest of as many empty calls", "latency", "nothing_ns"),
            ("% left out as preempted", "latency", "left_out_percent"),
        ],
    },
    Layout {
        title: "Processor time per call, ns",
        scale: 1.0,
        decimals: 1,
        rows: &[
            ("40,000 blocks, 2 threads", "scaling", "call_ns"),
            ("400,000 blocks", "scaling-heap", "call_ns"),
            ("20 threads", "scaling-threads", "call_ns"),
        ],
    },
    Layout {
        title: "RSS in the soak, with 64 MiB live, MiB",
        scale: 1.0 / 1024.0,
        decimals: 1,
        rows: &[
            ("mean of the first quarter", "soak", "quarter_1_kib"),
            ("second quarter", "soak", "quarter_2_kib"),
            ("third quarter", "soak", "quarter_3_kib"),
            ("last quarter", "soak", "quarter_4_kib"),
            ("peak", "soak", "peak_kib"),
        ],
    },
    Layout {
        title: "Instructions, on 64 bytes unless stated",
        scale: 1.0,
        decimals: 1,
        rows: &[
            ("malloc + free", "c", "malloc"),
            ("malloc + free, 256 at a time", "c", "malloc-batch"),
            ("malloc + free of 4000 bytes", "c", "malloc-4000"),
            ("calloc + free", "c", "calloc"),
            ("malloc + realloc to 128 + free", "c", "realloc"),
            ("new + sized delete", "c", "new"),
            ("Rust: alloc + dealloc", "rust", "rust-alloc"),
            ("Rust: alloc_zeroed + dealloc", "rust", "rust-alloc-zeroed"),
            (
                "Rust: alloc + realloc to 128 + dealloc",
                "rust",
                "rust-realloc",
            ),
        ],
    },
];

pub fn tables(results: &Results) -> Vec<Table> {
    let table = |layout: &Layout| {
        let mut table = Table::new(layout.title, [""].into_iter().chain(results.names()));
        for &(label, series, figure) in layout.rows {
            let Some(series) = results.find(series) else {
                continue;
            };
            let figures = results.names().map(|name| series.estimate(name, figure));
            let scaled = figures.map(|figure| Some(figure?.map(|value| value * layout.scale)));
            table.row(label, scaled.map(|figure| cell(figure, layout.decimals)));
        }
        table
    };
    let simulations = SIMULATED.iter().map(|layout| simulation(results, layout));
    LAYOUTS.iter().map(table).chain(simulations).collect()
}

/// A title, a figure, its unit and its decimals.
type Simulated = (&'static str, &'static str, f64, usize);

const SIMULATED: &[Simulated] = &[
    (
        "The allocator's own instructions, millions",
        "own_instructions",
        1e6,
        2,
    ),
    ("All instructions, millions", "instructions", 1e6, 1),
    (
        "Data misses in 32 KiB, thousands",
        "first_level_misses",
        1e3,
        0,
    ),
    (
        "Data misses in 2 MiB, thousands",
        "last_level_misses",
        1e3,
        0,
    ),
    ("Page faults, in a run without valgrind", "faults", 1.0, 0),
    ("System calls", "system_calls", 1.0, 0),
];

fn simulation(results: &Results, &(title, figure, unit, decimals): &Simulated) -> Table {
    let mut table = Table::new(title, ["workload"].into_iter().chain(results.names()));
    for series in results.group(simulation::GROUP) {
        let scaled = |name| Some(series.estimate(name, figure)?.map(|value| value / unit));
        if results.names().any(|name| scaled(name).is_some()) {
            let cells = results.names().map(|name| cell(scaled(name), decimals));
            table.row(&series.name, cells);
        }
    }
    table
}
