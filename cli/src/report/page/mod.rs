//! `tapmalloc report --html`: the files of `cli/page/` and a trace's figures, as one file.
//!
//! The figures are private to the page, and their size is bounded whatever the trace's length.

mod buffers;
mod document;
mod history;
mod layers;
mod mappings;
mod sites;
mod sizes;
mod stacks;

use std::path::Path;

use anyhow::Result;
use serde_json::{Value, json};

use self::history::History;
use self::sites::{Names, Sites};
use super::arguments::Arguments;
use super::run::Run;
use crate::analysis::buffers::Buffers;
use crate::symbols::Symbols;
use crate::units::whole;
use crate::{export, input};

pub fn write(
    _arguments: &Arguments,
    run: &mut Run,
    _old: Option<&mut Run>,
    symbols: &Symbols,
    output: &Path,
) -> Result<()> {
    // The call site of a stack is known only once the whole trace is read, hence a second pass.
    let (sites, run_time) = (Sites::new(&run.stacks, symbols), run.trace.catalog.run_time);
    let history = input::read(&mut run.trace, |trace| History::of(trace, &sites, run_time))?;

    let mut names = Names::new(symbols);
    let mut figures = history.into_json(&sites, &mut names);
    figures["summary"] = summary(run);
    figures["heap"] = stacks::to_json(&run.heap, symbols, &mut names);
    figures["device"] = stacks::to_json(&run.device, symbols, &mut names);
    figures["buffers"] = buffers::to_json(&Buffers::of(&run.trace.processes[0]));
    figures["names"] = names.into_json();
    export::write_whole(output, |output| Ok(document::write(&figures, output)?))
}

fn summary(run: &Run) -> Value {
    let summary = &run.summary;
    json!({
        "command": run.trace.catalog.command,
        "process": run.trace.header.process,
        "threads": run.trace.catalog.threads.len(),
        "notes": run.notes,
        "runTime": whole(summary.run_time),
        "events": whole(summary.events),
        "calls": whole(summary.heap.allocated.blocks),
        "rate": whole(summary.allocation_rate),
        "allocated": whole(summary.heap.allocated.bytes),
        "temporary": whole(summary.heap.temporary.blocks),
        "peak": whole(summary.heap.peak.bytes),
        "peakTime": run.peak_time,
        "peakResident": whole(summary.peak_resident),
        "leaked": whole(summary.heap.leaked.bytes),
        "leakedBlocks": whole(summary.heap.leaked.blocks),
        "suppressed": whole(summary.suppressed.bytes),
        "devicePeak": whole(summary.device.peak.bytes),
        "deviceLeaked": whole(summary.device.leaked.bytes),
    })
}
