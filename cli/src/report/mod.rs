//! `tapmalloc report`: gathers the figures, which `text`, `json` and `page` then only lay out.

mod arguments;
mod json;
mod leaks;
mod page;
mod processes;
mod ranking;
mod run;
pub mod suppressions;
mod text;
mod verdict;

use std::io::{self, BufWriter, Write};
use std::process::ExitCode;
use std::slice;

use anyhow::{Result, bail, ensure};

pub use self::arguments::Arguments;
pub use self::json::frame;
use self::ranking::Report;
use self::run::Run;
pub use self::text::{describe, shorten, write_callers};
use self::verdict::Sight;
use crate::analysis::TimeRange;
use crate::symbols::{Symbols, Wrappers};

pub fn report(arguments: &Arguments) -> Result<ExitCode> {
    ensure!(
        arguments.html.is_none()
            || arguments.diff.is_none()
            || arguments.range.get()? == TimeRange::WHOLE,
        "the page compares whole runs. Leave out --from and --to, or --html"
    );
    let mut symbols = Symbols::default();
    symbols.wrappers = Wrappers::new(&arguments.wrapper, !arguments.no_builtin_wrappers);
    let (mut run, mut old, sight) = read(arguments, &mut symbols)?;
    run.notes.extend(symbols.notes.iter().cloned());
    run.notes.extend(symbols.wrappers.unmatched().map(|name| {
        format!("--wrapper {name} matches no function. Give the whole name, or put * for the rest.")
    }));
    if let Some(output) = &arguments.html {
        page::write(arguments, &mut run, old.as_mut(), &symbols, output)?;
    }
    if let Some(old) = old {
        run.subtract(old);
    }
    if arguments.html.is_some() {
        return verdict(run, &sight, symbols, arguments);
    }
    let sections = ranking::sections(&run, &symbols, arguments);
    let report = Report {
        arguments,
        run,
        symbols,
        sections,
    };

    let mut output = BufWriter::new(io::stdout().lock());
    let written = match arguments.json {
        true => json::write(&report, &mut output),
        false => text::write(&report, &mut output),
    };
    // A reader that has seen enough, such as `head`, does not change the verdict.
    match written.and_then(|()| output.flush()) {
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => {
            bail!("cannot write the report: {error}")
        }
        _ => verdict(report.run, &sight, report.symbols, arguments),
    }
}

/// The run, the older one if there is one, and what could be seen of both.
fn read(arguments: &Arguments, symbols: &mut Symbols) -> Result<(Run, Option<Run>, Sight)> {
    let mut run = Run::read(&arguments.traces, arguments, symbols)?;
    let mut old = (arguments.diff.as_ref())
        .map(|old| Run::read(slice::from_ref(old), arguments, symbols))
        .transpose()?;
    let mut sight = Sight::default();
    if arguments.limit().is_some() {
        sight = Sight::of(&run, arguments)
            .join(old.as_ref().map_or(sight, |old| Sight::of(old, arguments)));
    }
    if let Some(old) = &mut old {
        run.match_with(old, symbols);
    }
    Ok((run, old, sight))
}

/// A limit is about all processes of the run, though the report may be of the first alone.
fn verdict(
    run: Run,
    sight: &Sight,
    mut symbols: Symbols,
    arguments: &Arguments,
) -> Result<ExitCode> {
    if !sight.has_more {
        return verdict::verdict(&run, sight, &symbols, arguments);
    }
    drop(run);
    let mut arguments = arguments.clone();
    arguments.processes.tree = true;
    let (mut run, old, sight) = read(&arguments, &mut symbols)?;
    old.into_iter().for_each(|old| run.subtract(old));
    verdict::verdict(&run, &sight, &symbols, &arguments)
}
