//! Lays the outcome out for a terminal. A run that lost nothing and was seen whole prints nothing.

use std::io::{self, Write};

use super::findings::Leak;
use super::ledger::Process;
use super::outcome::Outcome;
use super::template;
use crate::analysis::Amount;
use crate::report::{describe, shorten};
use crate::symbols::Symbols;
use crate::units::{plural, printable};

/// JSON has them all.
const FRAMES: usize = 16;
const NAMED_UNSEEN: usize = 20;

fn amount(amount: Amount) -> String {
    format!(
        "{} in {}",
        plural(amount.bytes, "byte"),
        plural(amount.blocks, "block")
    )
}

fn name(process: &Process) -> String {
    format!(
        "process {} ({:.200})",
        process.id,
        printable(&process.command.join(" "))
    )
}

pub fn write(outcome: &Outcome, top: usize, output: &mut impl Write) -> io::Result<()> {
    let symbols = &outcome.judge.symbols;
    for process in outcome
        .processes
        .iter()
        .filter(|it| !it.findings.leaks.is_empty())
    {
        writeln!(output, "\n== Leaks of {} ==\n", name(process))?;
        let leaks = &process.findings.leaks;
        let (shown, others) = leaks.split_at(top.min(leaks.len()));
        shown.iter().try_for_each(|it| leak(it, symbols, output))?;
        if !others.is_empty() {
            let total = amount(others.iter().map(|leak| leak.amount).sum());
            let count = plural(others.len() as f64, "other stack");
            writeln!(output, "{total} from {count}, which --top lists\n")?;
        }
        if process.findings.lacks_registers {
            writeln!(
                output,
                "Note: a thread slept with all signals blocked. A block that only its registers hold counts as lost.\n"
            )?;
        }
    }
    if outcome
        .processes
        .iter()
        .any(|it| !it.findings.leaks.is_empty())
    {
        (symbols.notes.iter())
            .try_for_each(|note| writeln!(output, "Note: {}", printable(note)))?;
    }
    (summary(outcome).iter()).try_for_each(|line| writeln!(output, "tapmalloc: {line}"))
}

fn leak(leak: &Leak, symbols: &Symbols, output: &mut impl Write) -> io::Result<()> {
    let how = if leak.is_indirect {
        "lost through other lost blocks"
    } else {
        "lost"
    };
    let entry = leak.entry.split('(').next().unwrap_or_default();
    writeln!(
        output,
        "{} {how}, allocated by {entry}",
        amount(leak.amount)
    )?;
    let (site, called) = symbols.split_at_site(leak.stack);
    if let Some(called) = called {
        writeln!(output, "    through {}", shorten(called))?;
    }
    let frames = symbols.frames(site);
    for frame in frames.clone().take(FRAMES) {
        writeln!(output, "    called by {}", describe(&symbols.table[frame]))?;
    }
    if let more @ 1.. = frames.count().saturating_sub(FRAMES) {
        writeln!(output, "    and {}", plural(more as f64, "more frame"))?;
    }
    writeln!(output)
}

/// The lines that explain the exit status, unless that is the program's.
pub fn summary(outcome: &Outcome) -> Vec<String> {
    let all = &outcome.processes;
    let unseen = all
        .iter()
        .filter_map(|it| Some(format!("could not check {}: {}", name(it), it.fault()?)));
    let mut lines: Vec<_> = unseen.clone().take(NAMED_UNSEEN).collect();
    if let more @ 1.. = unseen.count() - lines.len() {
        lines.push(format!("could not check {more} more, which --json lists"));
    }
    let stopped = all
        .iter()
        .find(|it| it.fault().is_some_and(|why| why.contains("killed")));
    if let Some(path) = stopped.and_then(|it| it.program.as_ref()) {
        lines.push(format!(
            "if a program is meant to be killed, leave it out with --suppressions and a line such as leak:{}",
            template::for_file(&path.to_string_lossy())
        ));
    }
    let [lost, indirect]: [Amount; 2] =
        [false, true].map(|kind| all.iter().map(|it| it.findings.lost(kind)).sum());
    if lost.blocks + indirect.blocks > 0.0 {
        let mut line = format!("lost {}", amount(lost));
        if indirect.blocks > 0.0 {
            line += &format!(", and {} through those", amount(indirect));
        }
        lines.push(line);
    }
    if !lines.is_empty() && outcome.status.code().is_some_and(|code| code != 0) {
        lines.push(format!(
            "the program itself exited with {}",
            outcome.program_status()
        ));
    }
    lines
}
