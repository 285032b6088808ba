//! `tapmalloc symbolize`: puts function names and lines into the report of a stopped program.
//!
//! A user runs it on a log. A program that runs under the command runs it too, as it stops.

mod frame;
mod history;
mod printer;

use std::fs::File;
use std::io::{self, BufReader};
use std::path::PathBuf;

use anyhow::{Context, Result};

use self::printer::Printer;

#[derive(clap::Args)]
pub struct Arguments {
    /// A log that holds reports; its other lines are copied as they are [default: standard input]
    #[arg(value_name = "FILE")]
    log: Option<PathBuf>,
    /// Add what the trace that the parent process is writing knows of the block at this address
    #[arg(long, value_name = "ADDRESS", hide = true)]
    parents_block: Option<u64>,
}

pub fn symbolize(arguments: &Arguments) -> Result<()> {
    let mut printer = Printer::new(io::stdout().lock());
    match arguments.log.as_ref().filter(|path| *path != "-") {
        Some(path) => {
            let context = || format!("cannot read {}", path.display());
            let log = BufReader::new(File::open(path).with_context(context)?);
            printer.copy(log).with_context(context)?;
        }
        None => printer.copy(io::stdin().lock())?,
    }
    if let Some(address) = arguments.parents_block {
        history::print(address, &mut printer)?;
    }
    for module in printer.missing {
        eprintln!("tapmalloc: {module} is not here, so its functions have no names");
    }
    Ok(())
}
