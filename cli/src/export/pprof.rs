//! A trace as a profile for pprof, with the sample types of Go's heap profiles and some more.

use std::collections::BTreeMap;
use std::io::Write;

use anyhow::Result;
use tapmalloc_trace::State;

use crate::analysis::{Cost, TimeRange};
use crate::pprof::{self, Description};
use crate::reader::{ModuleFile, Process, Trace};
use crate::symbols::Symbols;

type Column = (&'static str, &'static str, fn(&Cost) -> f64);

const COLUMNS: [Column; 6] = [
    ("alloc_objects", "count", |cost| cost.allocated.blocks),
    ("alloc_space", "bytes", |cost| cost.allocated.bytes),
    ("inuse_objects", "count", |cost| cost.leaked.blocks),
    ("inuse_space", "bytes", |cost| cost.leaked.bytes),
    ("temporary_objects", "count", |cost| cost.temporary.blocks),
    ("peak_space", "bytes", |cost| cost.peak.bytes),
];

/// For a range that begins later than the run. It is negative where a stack shrank.
const GROWTH: Column = ("growth_space", "bytes", |cost| cost.grown.bytes);

pub fn write(
    trace: &Trace,
    range: TimeRange,
    costs: &BTreeMap<u32, Cost>,
    symbols: &Symbols,
    output: &mut dyn Write,
) -> Result<()> {
    let growth = (range.from > 0).then_some(&GROWTH);
    let columns: Vec<_> = COLUMNS.iter().chain(growth).collect();
    let description = Description {
        start: trace.header.unix_start.saturating_add(range.from),
        duration: (trace.catalog.run_time.min(range.to)).saturating_sub(range.from),
        interval: trace.header.sample_interval,
        comments: vec![trace.catalog.command.join(" ")],
        columns: columns
            .iter()
            .map(|&&(name, unit, _)| (name, unit))
            .collect(),
        first_view: growth.map_or(first_view(trace, range), |it| it.0),
        modules: program_first(trace, symbols),
    };
    let values = |cost| columns.iter().map(|(_, _, value)| value(cost)).collect();
    let rows = costs.iter().map(|(&stack, cost)| (stack, values(cost)));
    pprof::write(&description, rows, symbols, output)
}

/// What is in use tells most of a process that goes on, and its difference from an earlier profile is
/// the growth. After an exit, that is only the leaks.
fn first_view(trace: &Trace, range: TimeRange) -> &'static str {
    let is_whole = |it: &Process| it.header.state == State::Exited && it.header.piece == 0;
    match is_whole(&trace.processes[0]) && range.to >= trace.catalog.run_time {
        true => "peak_space",
        false => "inuse_space",
    }
}

/// The modules. pprof takes the first for the program, which a trace does not mark: it is the one with
/// the command's name, or else the first that has no library's name, or else it is on no stack.
fn program_first(trace: &Trace, symbols: &Symbols) -> Vec<ModuleFile> {
    let mut modules = symbols.modules.values()[1..].to_vec();
    let first_named = |test: &dyn Fn(&str) -> bool| {
        let mut names = modules
            .iter()
            .map(|it| it.path.file_name().unwrap_or_default());
        names.position(|name| test(&name.to_string_lossy()))
    };
    let found = first_named(&|name| name == trace.head().program())
        .or_else(|| first_named(&|name| !name.split('.').skip(1).any(|part| part == "so")));
    let program = match found {
        Some(index) => modules.remove(index),
        None => ModuleFile {
            path: trace
                .catalog
                .command
                .first()
                .cloned()
                .unwrap_or_default()
                .into(),
            ..ModuleFile::default()
        },
    };
    modules.insert(0, program);
    modules
}
