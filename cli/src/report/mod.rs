//! `tapmalloc report`: gathers the figures, which `text`, `json` and `page` then only lay out.

mod arguments;
mod json;
mod page;
mod ranking;
mod run;
mod suppressions;
mod text;

use std::io::{self, BufWriter, Write};
use std::process::ExitCode;

use anyhow::{Result, bail};

pub use self::arguments::Arguments;
use self::ranking::Report;
use self::run::Run;
use crate::symbols::Symbols;
use crate::units;

pub fn report(arguments: &Arguments) -> Result<ExitCode> {
    let mut symbols = Symbols::default();
    symbols.functions_only = arguments.diff.is_some();
    let mut run = Run::read(&arguments.trace, arguments, &mut symbols)?;
    if let Some(old) = &arguments.diff {
        run.subtract(Run::read(old, arguments, &mut symbols)?);
    }
    run.notes.extend(symbols.notes.iter().cloned());
    if let Some(output) = &arguments.html {
        page::write(&arguments.trace, &mut run, &symbols, output)?;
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
    match arguments.max_leaked {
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
        Some(_) if run.incomplete => {
            bail!("--max-leaked cannot be checked on an incomplete trace. Record it again")
        }
        _ => Ok(ExitCode::SUCCESS),
    }
}
