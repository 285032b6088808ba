//! The table of processes in a text report.

use std::io::{self, Write};

use super::run::Run;
use crate::units::{self, printable};

/// This many are listed even if `--top` is less.
const USUAL_ROWS: usize = 30;

/// Lists the processes with the highest peaks, in order of their start. One alone needs no table.
pub fn write(run: &Run, top: usize, output: &mut impl Write) -> io::Result<()> {
    let mut rows: Vec<_> = run.trace.processes.iter().zip(&run.processes).collect();
    if rows.len() < 2 {
        return Ok(());
    }
    rows.sort_by(|(_, left), (_, right)| right.peak.total_cmp(&left.peak));
    let others = rows.split_off(top.max(USUAL_ROWS).min(rows.len())).len();
    rows.sort_by_key(|(process, _)| process.start);

    writeln!(output, "== Processes ==\n")?;
    let mut row = |[id, parent, start, peak, leaked, calls, command]: [&str; 7]| {
        writeln!(
            output,
            "{id:>7} {parent:>7} {start:>9} {peak:>10} {leaked:>10} {calls:>12}  {command:.60}"
        )
    };
    let leaked = run.chosen_range().map_or("leaked", |_| "live");
    row([
        "process",
        "parent",
        "start",
        "peak heap",
        leaked,
        "allocations",
        "command",
    ])?;
    for (process, totals) in rows {
        let arguments = process.facts.command.get(1..).unwrap_or_default().join(" ");
        row([
            &process.header.process.to_string(),
            &process.header.parent.to_string(),
            &units::duration(process.start as f64),
            &units::bytes(totals.peak),
            &units::bytes(totals.leaked.bytes),
            &units::count(totals.allocated.blocks),
            printable(&format!("{} {arguments}", process.program())).trim_end(),
        ])?;
    }
    if others > 0 {
        let others = units::count(others as f64);
        writeln!(output, "and {others} more with lower peaks")?;
    }
    writeln!(
        output,
        "\n--process PID or --process NAME reports on some alone.\n"
    )
}
