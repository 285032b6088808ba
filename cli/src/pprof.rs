//! Writes stacks of symbols as a gzipped `perftools.profiles.Profile`.
//!
//! The messages below hold those fields of pprof's `profile.proto` that we fill.

use std::collections::BTreeMap;
use std::io::Write;

use anyhow::Result;
use flate2::Compression;
use flate2::write::GzEncoder;
use prost::Message;

use crate::reader::ModuleFile;
use crate::symbols::{Symbols, files};
use crate::table::Table;

/// All of a profile but its samples.
pub struct Description {
    /// In nanoseconds since 1970.
    pub start: u64,
    pub duration: u64,
    /// The sample interval, or 0.
    pub interval: u64,
    pub comments: Vec<String>,
    /// The name and unit of each value of a row.
    pub columns: Vec<(&'static str, &'static str)>,
    /// The column that pprof opens on.
    pub first_view: &'static str,
    /// The program first.
    pub modules: Vec<ModuleFile>,
}

/// Each row is a stack of `symbols`, and its values.
pub fn write(
    description: &Description,
    rows: impl Iterator<Item = (u32, Vec<f64>)>,
    symbols: &Symbols,
    output: &mut dyn Write,
) -> Result<()> {
    let mut strings = Table::<String>::default();
    let mut string = |text: &str| i64::from(strings.number(text.to_owned()));
    let mut profile = Profile {
        time_nanos: description.start as i64,
        duration_nanos: description.duration as i64,
        period_type: Some(ValueType {
            name: string("space"),
            unit: string("bytes"),
        }),
        period: description.interval.max(1) as i64,
        comment: description.comments.iter().map(|it| string(it)).collect(),
        default_sample_type: string(description.first_view),
        ..Profile::default()
    };
    for (name, unit) in &description.columns {
        profile.sample_type.push(ValueType {
            name: string(name),
            unit: string(unit),
        });
    }
    let mut mappings = BTreeMap::new();
    for (module, id) in description.modules.iter().zip(1..) {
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
    for (stack, values) in rows {
        let sample = Sample {
            location_id: symbols.frames(stack).map(u64::from).collect(),
            value: values.iter().map(|value| value.round() as i64).collect(),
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
