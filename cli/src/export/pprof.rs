//! A gzipped `perftools.profiles.Profile`, with the sample types of Go's heap profiles and two more.
//!
//! The messages below hold those fields of pprof's `profile.proto` that we fill.

use std::collections::BTreeMap;
use std::io::Write;

use anyhow::Result;
use flate2::Compression;
use flate2::write::GzEncoder;
use prost::Message;
use tapmalloc_trace::State;

use crate::analysis::{Cost, TimeRange};
use crate::reader::{ModuleFile, Process, Trace};
use crate::symbols::{Symbols, files};
use crate::table::Table;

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
    let mut strings = Table::<String>::default();
    let mut string = |text: &str| i64::from(strings.number(text.to_owned()));
    let growth = (range.from > 0).then_some(&GROWTH);
    let columns: Vec<_> = COLUMNS.iter().chain(growth).collect();
    let end = trace.catalog.run_time.min(range.to);
    let mut profile = Profile {
        time_nanos: trace.header.unix_start.saturating_add(range.from) as i64,
        duration_nanos: end.saturating_sub(range.from) as i64,
        period_type: Some(ValueType {
            name: string("space"),
            unit: string("bytes"),
        }),
        period: trace.header.sample_interval.max(1) as i64,
        comment: vec![string(&trace.catalog.command.join(" "))],
        default_sample_type: string(growth.map_or(first_view(trace, range), |it| it.0)),
        ..Profile::default()
    };
    for (name, unit, _) in &columns {
        profile.sample_type.push(ValueType {
            name: string(name),
            unit: string(unit),
        });
    }
    let mut mappings = BTreeMap::new();
    for (module, id) in program_first(trace, symbols).iter().zip(1..) {
        let path = module.path.to_string_lossy();
        profile.mapping.push(Mapping {
            id,
            filename: string(&path),
            build_id: string(&files::hexadecimal(&module.build_id)),
            has_functions: true,
        });
        mappings.insert(path.into_owned(), id);
    }
    let mut functions = Table::<(i64, i64)>::default();
    for (symbol, id) in symbols.table.values().iter().zip(0..).skip(1) {
        let function = (
            string(&symbol.function),
            string(symbol.file.as_deref().unwrap_or_default()),
        );
        let line = Line {
            function_id: functions.number(function).into(),
            line: symbol.line.unwrap_or(0).into(),
        };
        let mapping_id = symbol
            .module
            .as_ref()
            .and_then(|module| mappings.get(module));
        profile.location.push(Location {
            id,
            mapping_id: *mapping_id.unwrap_or(&0),
            line: vec![line],
        });
    }
    for (&(name, filename), id) in functions.values().iter().zip(0..).skip(1) {
        profile.function.push(Function { id, name, filename });
    }
    profile.string_table = strings.values().to_vec();

    // Messages that follow one another merge, so the samples need not be in memory together.
    let mut output = GzEncoder::new(output, Compression::fast());
    output.write_all(&profile.encode_to_vec())?;
    for (&stack, cost) in costs {
        let sample = Sample {
            location_id: symbols.frames(stack).map(u64::from).collect(),
            value: columns
                .iter()
                .map(|(_, _, value)| value(cost).round() as i64)
                .collect(),
        };
        output.write_all(
            &Profile {
                sample: vec![sample],
                ..Profile::default()
            }
            .encode_to_vec(),
        )?;
    }
    output.finish()?;
    Ok(())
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
    let found = first_named(&|name| name == trace.processes[0].program())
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

#[derive(Message)]
struct Profile {
    #[prost(message, repeated, tag = 1)]
    sample_type: Vec<ValueType>,
    #[prost(message, repeated, tag = 2)]
    sample: Vec<Sample>,
    #[prost(message, repeated, tag = 3)]
    mapping: Vec<Mapping>,
    #[prost(message, repeated, tag = 4)]
    location: Vec<Location>,
    #[prost(message, repeated, tag = 5)]
    function: Vec<Function>,
    #[prost(string, repeated, tag = 6)]
    string_table: Vec<String>,
    #[prost(int64, tag = 9)]
    time_nanos: i64,
    #[prost(int64, tag = 10)]
    duration_nanos: i64,
    #[prost(message, optional, tag = 11)]
    period_type: Option<ValueType>,
    #[prost(int64, tag = 12)]
    period: i64,
    #[prost(int64, repeated, tag = 13)]
    comment: Vec<i64>,
    #[prost(int64, tag = 14)]
    default_sample_type: i64,
}

#[derive(Message)]
struct ValueType {
    #[prost(int64, tag = 1)]
    name: i64,
    #[prost(int64, tag = 2)]
    unit: i64,
}

#[derive(Message)]
struct Sample {
    #[prost(uint64, repeated, tag = 1)]
    location_id: Vec<u64>,
    #[prost(int64, repeated, tag = 2)]
    value: Vec<i64>,
}

#[derive(Message)]
struct Mapping {
    #[prost(uint64, tag = 1)]
    id: u64,
    #[prost(int64, tag = 5)]
    filename: i64,
    #[prost(int64, tag = 6)]
    build_id: i64,
    #[prost(bool, tag = 7)]
    has_functions: bool,
}

#[derive(Message)]
struct Location {
    #[prost(uint64, tag = 1)]
    id: u64,
    #[prost(uint64, tag = 2)]
    mapping_id: u64,
    #[prost(message, repeated, tag = 4)]
    line: Vec<Line>,
}

#[derive(Message)]
struct Line {
    #[prost(uint64, tag = 1)]
    function_id: u64,
    #[prost(int64, tag = 2)]
    line: i64,
}

#[derive(Message)]
struct Function {
    #[prost(uint64, tag = 1)]
    id: u64,
    #[prost(int64, tag = 2)]
    name: i64,
    #[prost(int64, tag = 4)]
    filename: i64,
}
