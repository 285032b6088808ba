//! The `tapmalloc` command.
//!
//! `reader` → `analysis`, `symbols` → `report`, `export` make sense of traces, and `live` asks
//! running processes. `launch` and `info`
//! deal with the library that the command carries, and `manual` describes the command.

mod analysis;
mod cache;
mod export;
mod info;
mod input;
mod launch;
mod leaks;
mod live;
mod manual;
mod memory;
mod pprof;
mod reader;
mod report;
mod settings;
mod symbolize;
mod symbols;
mod table;
mod units;

use std::process::ExitCode;
use std::{env, io};

use anyhow::Result;
use clap::{CommandFactory, Parser};

/// Run programs on the tapmalloc allocator, and see what they do with memory.
#[derive(Parser)]
#[command(name = "tapmalloc", version)]
enum Command {
    /// Run a program and its children on tapmalloc
    Run(launch::Run),
    /// Show the version, the settings, and what each hook mode sees on this machine
    Info,
    /// Run a program and its children, and show the blocks that they lose
    Leaks(leaks::Arguments),
    /// Run a program and record what it does with memory
    Record(launch::Record),
    /// Show a trace's peak consumers, leaks, most calls and temporary allocations
    Report(report::Arguments),
    /// Convert a trace for other tools
    Export(export::Arguments),
    /// Show where the resident memory of a running process is
    Stats(live::stats::Arguments),
    /// Sample a running process's allocations, and show which stacks its memory goes to
    Profile(live::profile::Arguments),
    /// Put function names and lines into the report of a heap bug
    Symbolize(symbolize::Arguments),
    /// Print the script that completes this command in a shell
    Completions {
        /// The shell
        shell: clap_complete::Shell,
    },
    /// Print the man page, for `man -l -`
    Manual,
}

/// As for a mistake in the arguments. 1 is the verdict of `--max-leaked`.
const TROUBLE: u8 = 2;

#[global_allocator]
static ALLOCATOR: memory::OrExit = memory::OrExit(TROUBLE);

fn main() -> ExitCode {
    execute().unwrap_or_else(|error| {
        let kind = error.root_cause().downcast_ref().map(io::Error::kind);
        if kind != Some(io::ErrorKind::BrokenPipe) {
            eprintln!("tapmalloc: {}", units::printable(&format!("{error:#}")));
        }
        ExitCode::from(TROUBLE)
    })
}

fn execute() -> Result<ExitCode> {
    // `info` starts this. It is no `Command`, since completions would offer even a hidden one.
    if env::args_os().skip(1).eq(["probe"]) {
        return info::probe().map(|()| ExitCode::SUCCESS);
    }
    let command = match Command::try_parse() {
        // Under `leaks`, 2 is the program's own status.
        Err(error)
            if error.use_stderr() && env::args_os().nth(1).is_some_and(|it| it == "leaks") =>
        {
            _ = error.print();
            return Ok(ExitCode::from(launch::OUR_FAILURE));
        }
        result => result.unwrap_or_else(|error| error.exit()),
    };
    match command {
        Command::Run(arguments) => return Ok(launch::run(&arguments)),
        Command::Record(arguments) => return Ok(launch::record(&arguments)),
        Command::Leaks(arguments) => return Ok(leaks::leaks(&arguments)),
        Command::Report(arguments) => return report::report(&arguments),
        Command::Info => info::info()?,
        Command::Export(arguments) => export::export(&arguments)?,
        Command::Stats(arguments) => live::stats::stats(&arguments)?,
        Command::Profile(arguments) => live::profile::profile(&arguments)?,
        Command::Symbolize(arguments) => symbolize::symbolize(&arguments)?,
        Command::Completions { shell } => manual::completions(Command::command(), shell)?,
        Command::Manual => manual::page(Command::command())?,
    }
    Ok(ExitCode::SUCCESS)
}
