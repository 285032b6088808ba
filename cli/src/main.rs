//! The `tapmalloc` command.
//!
//! `reader` → `analysis`, `symbols` → `report`, `export` make sense of traces. `launch` and `info`
//! deal with the library that the command carries.

mod analysis;
mod cache;
mod export;
mod info;
mod input;
mod launch;
mod reader;
mod report;
mod symbols;
mod table;
mod units;

use std::io;
use std::process::ExitCode;

use clap::Parser;

/// Run programs on the tapmalloc allocator, and see what they do with memory.
#[derive(Parser)]
#[command(name = "tapmalloc", version)]
enum Command {
    /// Run a program and its children on tapmalloc
    Run(launch::Run),
    /// Show the version, the settings, and what each hook mode sees on this machine
    Info,
    /// Run a program and record what it does with memory
    Record(launch::Record),
    /// Show a trace's peak consumers, leaks, most calls and temporary allocations
    Report(report::Arguments),
    /// Convert a trace for other tools
    Export(export::Arguments),
    #[command(hide = true)]
    Probe,
}

/// As for a mistake in the arguments. 1 is the verdict of `--max-leaked`.
const TROUBLE: u8 = 2;

fn main() -> ExitCode {
    let result = match Command::parse() {
        Command::Run(arguments) => Ok(launch::run(&arguments)),
        Command::Record(arguments) => Ok(launch::record(&arguments)),
        Command::Info => info::info().map(|()| ExitCode::SUCCESS),
        Command::Probe => info::probe().map(|()| ExitCode::SUCCESS),
        Command::Report(arguments) => report::report(&arguments),
        Command::Export(arguments) => export::export(&arguments).map(|()| ExitCode::SUCCESS),
    };
    result.unwrap_or_else(|error| {
        let kind = error.root_cause().downcast_ref().map(io::Error::kind);
        if kind != Some(io::ErrorKind::BrokenPipe) {
            eprintln!("tapmalloc: {}", units::printable(&format!("{error:#}")));
        }
        ExitCode::from(TROUBLE)
    })
}
