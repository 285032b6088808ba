//! Named buffers as JSON. Its keys are a promise: add to them, and never rename one.

use std::fs::File;
use std::io::Write;
use std::ops::Range;

use anyhow::Result;
use serde_json::{Value, json};

use crate::analysis::buffers::{Buffer, Buffers};
use crate::reader::Trace;

pub fn write(trace: &mut Trace<File>, output: &mut dyn Write) -> Result<()> {
    trace.replay(|_| Ok(()))?;
    let Buffers {
        page_size,
        phases,
        buffers,
    } = Buffers::of(&trace.header, &trace.catalog);
    if buffers.is_empty() {
        eprintln!("tapmalloc: the trace has no named buffer. Name one with tapmalloc_track_buffer");
    }
    let phases = phases.iter().map(
        |phase| json!({"name": phase.name, "start_ns": phase.time.start, "end_ns": phase.time.end}),
    );
    let document = json!({
        "page_size": page_size,
        "phases": phases.collect::<Value>(),
        "buffers": buffers.iter().map(buffer).collect::<Value>(),
    });
    Ok(writeln!(output, "{document}")?)
}

fn buffer(buffer: &Buffer) -> Value {
    // What was not tracked is null, so that it cannot be taken for untouched.
    let runs = |is_tracked: bool, runs: &[Range<u64>]| -> Option<Value> {
        is_tracked.then(|| runs.iter().map(|run| json!([run.start, run.end])).collect())
    };
    let uses = buffer.uses.iter().map(|(phase, used)| {
        json!({
            "phase": phase,
            "written": runs(buffer.tracks_writes, &used.written),
            "read": runs(buffer.tracks_reads, &used.read),
        })
    });
    json!({
        "name": buffer.name,
        "address": format!("{:#x}", buffer.address),
        "size": buffer.size,
        "pages": buffer.pages,
        "start_ns": buffer.time.start,
        "end_ns": buffer.time.end,
        "first_phase": buffer.phases.start(),
        "last_phase": buffer.phases.end(),
        "tracks_writes": buffer.tracks_writes,
        "tracks_reads": buffer.tracks_reads,
        "incomplete": buffer.incomplete,
        "uses": uses.collect::<Value>(),
    })
}
