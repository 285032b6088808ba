//! Named buffers as JSON. Its keys are a promise: add to them, and never rename one.

use std::io::Write;
use std::ops::Range;

use anyhow::Result;
use serde_json::{Value, json};

use crate::analysis::TimeRange;
use crate::analysis::buffers::{Buffer, Buffers};
use crate::reader::Trace;

pub fn write(trace: &mut Trace, range: TimeRange, output: &mut dyn Write) -> Result<()> {
    trace.replay(|_| Ok(()))?;
    let Buffers {
        page_size,
        phases,
        mut buffers,
    } = Buffers::of(&trace.processes[0]);
    if buffers.is_empty() {
        eprintln!("tapmalloc: the trace has no named buffer. Name one with tapmalloc_track_buffer");
    }
    // All phases are listed, since uses name them by their index.
    let meets = |time: &Range<u64>| time.start <= range.to && range.from <= time.end;
    buffers.retain(|buffer| meets(&buffer.time));
    for buffer in &mut buffers {
        buffer.uses.retain(|&phase, _| meets(&phases[phase].time));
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
            "written_share": buffer.share(&used.written).filter(|_| buffer.tracks_writes),
            "read_share": buffer.share(&used.read).filter(|_| buffer.tracks_reads),
        })
    });
    let edges = (0..buffer.pages.min(1)).chain(buffer.pages.max(2) - 1..buffer.pages);
    let shared = edges.filter(|page| !buffer.own_pages.contains(page));
    json!({
        "name": buffer.name,
        "address": format!("{:#x}", buffer.address),
        "size": buffer.size,
        "pages": buffer.pages,
        "shared_pages": shared.collect::<Value>(),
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
