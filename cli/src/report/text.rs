//! Lays a report out for a terminal. The summary comes last, where it stays in view.

use std::io::{self, Write};

use super::processes;
use super::ranking::{Ranked, Report, Section};
use crate::analysis::{Amount, Cost, Measure};
use crate::symbols::{Symbol, Symbols};
use crate::units::{self, plural, printable};

/// How many callers of a call site are shown. JSON has them all.
const CALLERS: usize = 16;
/// A longer C++ or Rust name loses its template arguments.
const LONG_NAME: usize = 100;

pub fn write(report: &Report<'_>, output: &mut impl Write) -> io::Result<()> {
    let layout = Layout {
        report,
        signed: report.arguments.diff.is_some(),
    };
    // What is reachable is the rest of the leaks, and what is lost indirectly is often nothing.
    let is_shown = |section: &&Section| match section.measure {
        Measure::Reachable => false,
        Measure::Indirect => !section.sites.top.is_empty(),
        _ => true,
    };
    for section in report.sections.iter().filter(is_shown) {
        let signed = layout.signed || section.measure == Measure::Grown;
        Layout { report, signed }.section(section, output)?;
    }
    layout.suppressions(output)?;
    if !layout.signed {
        processes::write(&report.run, report.arguments.top, output)?;
    }
    layout.summary(output)?;
    if !report.run.notes.is_empty() {
        writeln!(output)?;
    }
    report
        .run
        .notes
        .iter()
        .try_for_each(|note| writeln!(output, "Note: {}", printable(note)))
}

struct Layout<'a> {
    report: &'a Report<'a>,
    /// The figures are changes.
    signed: bool,
}

impl Layout<'_> {
    fn section(&self, section: &Section, output: &mut impl Write) -> io::Result<()> {
        let (symbols, measure) = (&self.report.symbols, section.measure);
        writeln!(output, "== {} ==\n", section.title)?;
        if section.sites.top.is_empty() && section.sites.others == 0 {
            writeln!(
                output,
                "{}\n",
                if self.signed { "No change." } else { "None." }
            )?;
        }
        for (site, amount) in &section.sites.top {
            let place = describe(&symbols.table[site.symbol]);
            writeln!(output, "{} from {place}", self.amount(amount, measure))?;
            for (stack, amount) in &site.stacks.top {
                writeln!(output, "    {}", self.amount(amount, measure))?;
                write_callers(symbols, *stack, output)?;
            }
            self.others(&site.stacks, "    ", "stack", measure, output)?;
            writeln!(output)?;
        }
        self.others(&section.sites, "", "call site", measure, output)?;
        if section.sites.others > 0 {
            writeln!(output)?;
        }
        Ok(())
    }

    fn others<T>(
        &self,
        ranked: &Ranked<T>,
        indent: &str,
        noun: &str,
        measure: Measure,
        output: &mut impl Write,
    ) -> io::Result<()> {
        if ranked.others == 0 {
            return Ok(());
        }
        let others = plural(ranked.others as f64, &format!("other {noun}"));
        writeln!(
            output,
            "{indent}{} from {others}",
            self.amount(&ranked.others_amount, measure)
        )
    }

    fn suppressions(&self, output: &mut impl Write) -> io::Result<()> {
        if self.report.arguments.suppressions.is_empty() {
            return Ok(());
        }
        writeln!(output, "== Suppressions ==\n")?;
        for entry in &self.report.run.suppressions {
            writeln!(
                output,
                "{}: {}",
                printable(&entry.name),
                self.amount(&entry.hidden, Measure::Leaked)
            )?;
        }
        writeln!(output)
    }

    fn summary(&self, output: &mut impl Write) -> io::Result<()> {
        let (run, summary) = (&self.report.run, &self.report.run.summary);
        match &self.report.arguments.diff {
            Some(old) => writeln!(output, "== Summary of changes since {} ==\n", old.display())?,
            None => writeln!(output, "== Summary ==\n")?,
        }
        let mut row = |name: &str, value: String| writeln!(output, "{name:<23}{value}");
        let count = |count| self.sign(count, units::count(count));
        let bytes = |bytes| self.sign(bytes, units::bytes(bytes));
        row(
            "command",
            format!(
                "{} (process {})",
                printable(&run.trace.catalog.command.join(" ")),
                run.trace.head().header.process
            ),
        )?;
        let range = run.chosen_range();
        let grown = |cost: &Cost| {
            let (report, signed) = (self.report, true);
            Layout { report, signed }.amount(&cost.grown, Measure::Grown)
        };
        if let Some((from, to)) = range {
            let [from, to, all] =
                [from, to, run.trace.catalog.run_time].map(|time| units::duration(time as f64));
            row("range", format!("{from} to {to}, of {all}"))?;
            row("growth", grown(&summary.heap))?;
        } else {
            row(
                "run time",
                self.sign(summary.run_time, units::duration(summary.run_time)),
            )?;
        }
        let (calls, rate) = (
            count(summary.heap.allocated.blocks),
            count(summary.allocation_rate),
        );
        row("allocations", format!("{calls} ({rate} per second)"))?;
        row("allocated", bytes(summary.heap.allocated.bytes))?;
        row(
            "temporary allocations",
            count(summary.heap.temporary.blocks),
        )?;
        let when = match self.signed {
            true => String::new(),
            false => format!(" at {}", units::duration(run.peak_time as f64)),
        };
        row("peak heap", bytes(summary.heap.peak.bytes) + &when)?;
        let resident = match summary.peak_resident == 0.0 && !self.signed {
            true if range.is_some() => "unknown: it was not read in this range".to_owned(),
            true => "unknown: the process could not read /proc".to_owned(),
            false => bytes(summary.peak_resident),
        };
        row("peak RSS", resident)?;
        let leaked = range.map_or("leaked", |_| "live at the end");
        row(leaked, self.amount(&summary.heap.leaked, Measure::Leaked))?;
        if run.is_scanned {
            for (name, measure) in [
                ("  lost", Measure::Lost),
                ("  lost indirectly", Measure::Indirect),
                ("  still reachable", Measure::Reachable),
            ] {
                row(name, self.amount(&measure.amount(&summary.heap), measure))?;
            }
        }
        row(
            "suppressed",
            self.amount(&summary.suppressed, Measure::Leaked),
        )?;
        if !run.device.is_empty() {
            row("peak device memory", bytes(summary.device.peak.bytes))?;
            match range {
                Some(_) => row("device memory growth", grown(&summary.device))?,
                None => row(
                    "leaked device memory",
                    self.amount(&summary.device.leaked, Measure::Leaked),
                )?,
            }
        }
        Ok(())
    }

    fn amount(&self, amount: &Amount, measure: Measure) -> String {
        let bytes = self.sign(amount.bytes, units::bytes(amount.bytes));
        let calls = self.sign(amount.blocks, plural(amount.blocks, "call"));
        match measure.counts_calls() {
            true => format!("{calls} for {bytes}"),
            false => format!("{bytes} over {calls}"),
        }
    }

    fn sign(&self, value: f64, text: String) -> String {
        if self.signed && value >= 0.5 {
            format!("+{text}")
        } else {
            text
        }
    }
}

pub fn describe(symbol: &Symbol) -> String {
    let mut text = match symbol.function.as_str() {
        "" => "an unknown place".to_owned(),
        function => shorten(function),
    };
    if symbol.inlined {
        text += " (inlined)";
    }
    if let Some(file) = &symbol.file {
        text += &format!(" at {}", printable(file));
        text.extend(symbol.line.map(|line| format!(":{line}")));
    }
    text.extend(
        symbol
            .module_name()
            .map(|module| format!(" in {}", printable(module))),
    );
    text
}

/// Lists the callers of the call site of `stack`, and the library function that it called.
pub fn write_callers(symbols: &Symbols, stack: u32, output: &mut impl Write) -> io::Result<()> {
    let (site, called) = symbols.split_at_site(stack);
    if let Some(called) = called {
        writeln!(output, "        through {}", shorten(called))?;
    }
    let callers = symbols.frames(site).skip(1);
    for caller in callers.clone().take(CALLERS) {
        writeln!(
            output,
            "        called by {}",
            describe(&symbols.table[caller])
        )?;
    }
    match callers.count().saturating_sub(CALLERS) {
        0 => Ok(()),
        more => writeln!(output, "        and {}", plural(more as f64, "more frame")),
    }
}

pub fn shorten(function: &str) -> String {
    let (mut short, mut depth) = (String::new(), 0_usize);
    for character in function.chars() {
        // Only a bracket after a name opens arguments: not that of `operator<`, nor of `<T as U>`.
        let after_name = short.ends_with(char::is_alphanumeric) && !short.ends_with("operator");
        match character {
            '<' if depth > 0 || after_name => depth += 1,
            '>' if depth == 1 => (short, depth) = (short + "<…>", 0),
            '>' if depth > 1 => depth -= 1,
            _ if depth == 0 => short.push(character),
            _ => {}
        }
    }
    printable(if function.len() > LONG_NAME && depth == 0 {
        &short
    } else {
        function
    })
}
