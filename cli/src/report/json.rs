//! Lays a report out as JSON. Its keys are a promise: add to them, and never rename one.

use std::io::{self, Write};

use serde_json::{Value, json};

use super::ranking::{Report, Section};
use super::run::Run;
use crate::symbols::{Symbol, Symbols};
use crate::units::whole;

pub fn write(report: &Report<'_>, output: &mut impl Write) -> io::Result<()> {
    let (run, summary) = (&report.run, &report.run.summary);
    let suppressions = run.suppressions.iter().map(|entry| {
        json!({"pattern": entry.name, "bytes": whole(entry.hidden.bytes), "calls": whole(entry.hidden.blocks)})
    });
    let mut document = json!({
        "command": run.trace.catalog.command,
        "process": run.trace.head().header.process,
        "sample_interval": run.trace.header.sample_interval,
        "incomplete": run.incomplete,
        "notes": run.notes,
        "summary": {
            "run_time_ns": whole(summary.run_time),
            "events": whole(summary.events),
            "allocations": whole(summary.heap.allocated.blocks),
            "allocations_per_second": whole(summary.allocation_rate),
            "allocated_bytes": whole(summary.heap.allocated.bytes),
            "temporary_allocations": whole(summary.heap.temporary.blocks),
            "peak_heap_bytes": whole(summary.heap.peak.bytes),
            "peak_rss_bytes": whole(summary.peak_resident),
            "leaked_bytes": whole(summary.heap.leaked.bytes),
            "leaked_allocations": whole(summary.heap.leaked.blocks),
            "suppressed_bytes": whole(summary.suppressed.bytes),
            "peak_device_bytes": whole(summary.device.peak.bytes),
            "leaked_device_bytes": whole(summary.device.leaked.bytes),
        },
        "suppressions": suppressions.collect::<Value>(),
        "processes": processes(run),
    });
    if let Some((from, to)) = run.chosen_range() {
        document["range"] = json!({"from_ns": from, "to_ns": to});
        document["summary"]["grown_bytes"] = whole(summary.heap.grown.bytes).into();
        document["summary"]["grown_device_bytes"] = whole(summary.device.grown.bytes).into();
    }
    if run.is_scanned {
        let heap = &summary.heap;
        for (name, amount) in [
            ("lost", heap.lost),
            ("indirect", heap.indirect),
            ("reachable", heap.reachable),
        ] {
            document["summary"][format!("{name}_bytes")] = whole(amount.bytes).into();
            document["summary"][format!("{name}_allocations")] = whole(amount.blocks).into();
        }
    }
    if report.arguments.diff.is_none() {
        document["summary"]["peak_time_ns"] = run.peak_time.into();
    }
    for section in &report.sections {
        document[section.key] = sites(section, &report.symbols);
    }
    writeln!(output, "{document:#}")
}

fn processes(run: &Run) -> Value {
    let processes = run.trace.processes.iter().zip(&run.processes);
    let processes = processes.map(|(process, totals)| {
        json!({
            "process": process.header.process,
            "parent": process.header.parent,
            "command": process.facts.command,
            "trace": process.path.to_string_lossy(),
            "start_ns": process.start,
            "end_ns": process.end,
            "allocations": whole(totals.allocated.blocks),
            "allocated_bytes": whole(totals.allocated.bytes),
            "peak_heap_bytes": whole(totals.peak),
            "peak_rss_bytes": process.facts.peak_resident,
            "leaked_bytes": whole(totals.leaked.bytes),
            "lost_bytes": totals.is_scanned.then(|| whole(totals.lost.bytes)),
            "indirect_bytes": totals.is_scanned.then(|| whole(totals.indirect.bytes)),
        })
    });
    processes.collect()
}

fn sites(section: &Section, symbols: &Symbols) -> Value {
    let sites = section.sites.top.iter().map(|(site, amount)| {
        let stacks = site.stacks.top.iter().map(|(stack, amount)| {
            let frames: Value = symbols
                .frames(*stack)
                .map(|symbol| frame(&symbols.table[symbol]))
                .collect();
            json!({"bytes": whole(amount.bytes), "calls": whole(amount.blocks), "frames": frames})
        });
        json!({
            "site": frame(&symbols.table[site.symbol]),
            "bytes": whole(amount.bytes),
            "calls": whole(amount.blocks),
            "stacks": stacks.collect::<Value>(),
            "other_stacks": site.stacks.others,
        })
    });
    sites.collect()
}

pub fn frame(symbol: &Symbol) -> Value {
    let Symbol {
        function,
        file,
        line,
        module,
        inlined,
        ..
    } = symbol;
    json!({"function": function, "file": file, "line": line, "module": module, "inlined": inlined})
}
