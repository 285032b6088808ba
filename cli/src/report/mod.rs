//! `tapmalloc report`: gathers the figures, which `text`, `json` and `page` then only lay out.

mod arguments;
mod json;
mod page;
mod processes;
mod ranking;
mod run;
mod suppressions;
mod text;

use std::io::{self, BufWriter, Write};
use std::process::ExitCode;
use std::slice;

use anyhow::{Result, bail, ensure};

pub use self::arguments::Arguments;
use self::ranking::Report;
use self::run::Run;
pub use self::text::{describe, write_callers};
use crate::analysis::TimeRange;
use crate::symbols::{Symbols, Wrappers};
use crate::units;

pub fn report(arguments: &Arguments) -> Result<ExitCode> {
    ensure!(
        arguments.html.is_none()
            || arguments.diff.is_none()
            || arguments.range.get()? == TimeRange::WHOLE,
        "the page compares whole runs. Leave out --from and --to, or --html"
    );
    let mut symbols = Symbols::default();
    symbols.wrappers = Wrappers::new(&arguments.wrapper, !arguments.no_builtin_wrappers);
    let mut run = Run::read(&arguments.traces, arguments, &mut symbols)?;
    let mut old = (arguments.diff.as_ref())
        .map(|old| Run::read(slice::from_ref(old), arguments, &mut symbols))
        .transpose()?;
    if let Some(old) = &mut old {
        run.match_with(old, &mut symbols);
    }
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
        return verdict(&run, arguments);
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
        _ => verdict(&report.run, arguments),
    }
}

fn verdict(run: &Run, arguments: &Arguments) -> Result<ExitCode> {
    let leaked = run.summary.heap.leaked.bytes + run.summary.device.leaked.bytes;
    let headers = || run.trace.processes.iter().map(|process| process.header);
    let piece = "--max-leaked cannot be checked on a piece of a longer recording. Keep all pieces and add --tree, or record without --max-size";
    match arguments.max_leaked {
        Some(_) if headers().any(|header| header.is_continued) => bail!(piece),
        Some(limit) if leaked > limit as f64 => {
            let more = if arguments.diff.is_some() {
                " more"
            } else {
                ""
            };
            let (leaked, limit) = (units::count(leaked), units::count(limit as f64));
            eprintln!("tapmalloc: {leaked}{more} bytes leaked, and --max-leaked allows {limit}");
            Ok(ExitCode::FAILURE)
        }
        Some(_) if headers().any(|header| header.piece != 0) => bail!(piece),
        Some(_) if run.incomplete => {
            bail!("--max-leaked cannot be checked on an incomplete trace. Record it again")
        }
        _ => Ok(ExitCode::SUCCESS),
    }
}
