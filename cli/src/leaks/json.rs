//! Lays the outcome out as JSON. Its keys are a promise: add to them, and never rename one.

use std::io::{self, Write};

use serde_json::{Value, json};

use super::findings::Leak;
use super::ledger::Process;
use super::outcome::Outcome;
use crate::analysis::Amount;
use crate::report::frame;
use crate::symbols::Symbols;
use crate::units::whole;

pub fn write(outcome: &Outcome, output: &mut impl Write) -> io::Result<()> {
    let (all, symbols) = (&outcome.processes, &outcome.judge.symbols);
    let suppressions = outcome.judge.suppressions.list.iter().enumerate().map(|(index, entry)| {
        let hidden = all.iter().filter_map(|it| it.findings.suppressed.get(&index));
        let hidden: Amount = hidden.copied().sum();
        json!({"pattern": entry.name, "bytes": whole(hidden.bytes), "blocks": whole(hidden.blocks)})
    });
    let mut summary = totals(all);
    summary["processes"] = all.len().into();
    summary["unseen_processes"] = all.iter().filter_map(Process::fault).count().into();
    let document = json!({
        "status": outcome.exit_status(),
        "program_status": outcome.program_status(),
        "summary": summary,
        "processes": all.iter().map(|it| process(it, symbols)).collect::<Value>(),
        "suppressions": suppressions.collect::<Value>(),
        "notes": symbols.notes,
    });
    writeln!(output, "{document:#}")
}

fn totals(processes: &[Process]) -> Value {
    let (mut totals, findings) = (json!({}), || processes.iter().map(|it| &it.findings));
    let amounts: [(_, Amount); 4] = [
        ("lost", findings().map(|it| it.lost(false)).sum()),
        ("indirect", findings().map(|it| it.lost(true)).sum()),
        ("reachable", findings().map(|it| it.reachable).sum()),
        (
            "suppressed",
            findings()
                .flat_map(|it| it.suppressed.values().copied())
                .sum(),
        ),
    ];
    for (name, amount) in amounts {
        totals[format!("{name}_bytes")] = whole(amount.bytes).into();
        totals[format!("{name}_blocks")] = whole(amount.blocks).into();
    }
    totals
}

fn process(process: &Process, symbols: &Symbols) -> Value {
    let mut entry = totals(std::slice::from_ref(process));
    entry["process"] = process.id.into();
    entry["command"] = process.command.clone().into();
    entry["unseen"] = process.unseen.clone().into();
    entry["leaks"] = process
        .findings
        .leaks
        .iter()
        .map(|it| leak(it, symbols))
        .collect();
    entry
}

fn leak(leak: &Leak, symbols: &Symbols) -> Value {
    let frames = symbols
        .frames(leak.stack)
        .map(|symbol| frame(&symbols.table[symbol]));
    json!({
        "kind": if leak.is_indirect { "indirect" } else { "lost" },
        "bytes": whole(leak.amount.bytes),
        "blocks": whole(leak.amount.blocks),
        "allocator": leak.entry,
        "site": frame(&symbols.table[symbols.site(leak.stack)]),
        "frames": frames.collect::<Value>(),
    })
}
