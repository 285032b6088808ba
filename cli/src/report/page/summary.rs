//! The totals at the head of a view.

use serde_json::{Value, json};

use super::history::History;
use crate::analysis::Cost;
use crate::report::run::{Costs, Run};
use crate::units::whole;

pub fn of_run(run: &Run) -> Value {
    let summary = &run.summary;
    let mut figures = of_costs(&summary.heap, &summary.device);
    figures["command"] = json!(run.trace.catalog.command);
    figures["process"] = run.trace.head().header.process.into();
    figures["processes"] = run.trace.processes.len().into();
    figures["threads"] = run.trace.catalog.threads.len().into();
    figures["runTime"] = whole(summary.run_time).into();
    figures["events"] = whole(summary.events).into();
    figures["peakTime"] = run.peak_time.into();
    figures["peakResident"] = whole(summary.peak_resident).into();
    figures["suppressed"] = whole(summary.suppressed.bytes).into();
    if run.is_scanned {
        add_scan(&mut figures, &summary.heap);
    }
    figures
}

/// `costs` are those of the process's heap and of its device memory.
pub fn of_process(run: &Run, index: usize, history: &History, costs: [&Costs; 2]) -> Value {
    let process = &run.trace.processes[index];
    let [mut heap, device] = costs.map(|costs| {
        let mut total = Cost::default();
        costs.values().for_each(|&cost| total += cost);
        total
    });
    heap.leaked = run.processes[index].leaked;
    let live: f64 = history.heap.cells().map(|(_, cell)| cell.grown).sum();
    let peak_step = history.heap.peak().0 * history.heap.stride;

    let mut figures = of_costs(&heap, &device);
    figures["command"] = json!(process.facts.command);
    figures["process"] = process.header.process.into();
    figures["processes"] = 1.into();
    figures["threads"] = history.threads.into();
    figures["runTime"] = (process.end - process.start).into();
    figures["events"] = history.events.into();
    figures["peakTime"] = history.step_length.saturating_mul(peak_step as u64).into();
    figures["peakResident"] = process.facts.peak_resident.into();
    figures["suppressed"] = whole(live - heap.leaked.bytes).into();
    let totals = &run.processes[index];
    if totals.is_scanned {
        (heap.lost, heap.indirect) = (totals.lost, totals.indirect);
        heap.reachable = [heap.leaked, -heap.lost, -heap.indirect].into_iter().sum();
        add_scan(&mut figures, &heap);
    }
    figures
}

fn add_scan(figures: &mut Value, heap: &Cost) {
    for (key, amount) in [
        ("lost", heap.lost),
        ("indirect", heap.indirect),
        ("reachable", heap.reachable),
    ] {
        figures[key] = whole(amount.bytes).into();
        figures[format!("{key}Blocks")] = whole(amount.blocks).into();
    }
}

fn of_costs(heap: &Cost, device: &Cost) -> Value {
    json!({
        "calls": whole(heap.allocated.blocks),
        "allocated": whole(heap.allocated.bytes),
        "temporary": whole(heap.temporary.blocks),
        "peak": whole(heap.peak.bytes),
        "leaked": whole(heap.leaked.bytes),
        "leakedBlocks": whole(heap.leaked.blocks),
        "devicePeak": whole(device.peak.bytes),
        "deviceLeaked": whole(device.leaked.bytes),
    })
}
