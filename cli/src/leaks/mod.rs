//! `tapmalloc leaks`: runs a program, and gathers what each of its processes lost.
//!
//! The processes scan themselves, and send notices to `socket`. `ledger` follows each from its start to
//! its end, and `findings` names and suppresses what it lost. `supervise` waits for them all, and `text`,
//! `json` and `template` lay out the `outcome`.

mod findings;
mod json;
mod ledger;
mod outcome;
mod socket;
mod supervise;
mod template;
mod text;

use std::ffi::OsString;
use std::fs::File;
use std::io::{self, BufWriter, Write};
use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Duration;

use anyhow::{Context, Result};

use self::findings::Judge;
use self::ledger::Ledger;
use self::outcome::Outcome;
use self::socket::Socket;
use self::supervise::Supervisor;
use crate::launch;
use crate::report::suppressions::{Dialect, Suppressions};

#[derive(clap::Args)]
pub struct Arguments {
    /// Leave out the leaks named in a LeakSanitizer suppression file; may be repeated
    #[arg(long, value_name = "FILE")]
    suppressions: Vec<PathBuf>,
    /// Report the blocks that libc and libstdc++ lose in keeping their own state too
    #[arg(long)]
    no_builtin_suppressions: bool,
    /// Add to this file a suppression for each leak that is found
    #[arg(long, value_name = "FILE")]
    write_suppressions: Option<PathBuf>,
    /// Print JSON on standard output, after the program's own output
    #[arg(long)]
    json: bool,
    /// Write the report to this file
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
    /// How many stacks to list for each process; JSON has them all
    #[arg(long, value_name = "N", default_value_t = 20)]
    top: usize,
    /// How long to wait for processes that outlive the program
    #[arg(long, value_name = "SECONDS", default_value = "5", value_parser = parse_seconds)]
    wait: Duration,
    /// The program and its arguments
    #[arg(value_name = "PROGRAM", required = true, trailing_var_arg = true)]
    command: Vec<OsString>,
}

fn parse_seconds(text: &str) -> Result<Duration, String> {
    let seconds = text
        .parse()
        .ok()
        .filter(|seconds| *seconds <= f64::from(u32::MAX));
    (seconds.and_then(|it| Duration::try_from_secs_f64(it).ok()))
        .ok_or_else(|| "expected a number of seconds, such as 30 or 0.5".into())
}

pub fn leaks(arguments: &Arguments) -> ExitCode {
    run(arguments).map_or_else(|error| launch::fail(&error), ExitCode::from)
}

fn run(arguments: &Arguments) -> Result<u8> {
    // Every mistake in the arguments comes to light before the program starts.
    let suppressions = Suppressions::load(
        &arguments.suppressions,
        !arguments.no_builtin_suppressions,
        Dialect::Exact,
    )?;
    let (mut command, program) = launch::prepare(&arguments.command)?;
    let cannot_write = |path: &PathBuf| format!("cannot write {}", path.display());
    if let Some(path) = &arguments.write_suppressions {
        template::check(path).with_context(|| cannot_write(path))?;
    }
    let file = (arguments.output.as_ref())
        .map(|path| File::create(path).with_context(|| cannot_write(path)))
        .transpose()?;

    let socket = Socket::open().context("cannot open a socket for the program's reports")?;
    command.env("TAPMALLOC_LEAKS_SOCKET", socket.address());
    let supervisor = Supervisor::start(command)?;
    let mut ledger = Ledger::new(Judge::new(suppressions), supervisor.program(), program);
    let status = supervisor.wait(socket, &mut ledger, arguments.wait)?;
    let (processes, judge) = ledger.close();
    let outcome = Outcome {
        processes,
        status,
        judge,
    };

    let mut output = BufWriter::<Box<dyn Write>>::new(match file {
        Some(file) => Box::new(file),
        None if arguments.json => Box::new(io::stdout()),
        None => Box::new(io::stderr()),
    });
    let written = match arguments.json {
        true => json::write(&outcome, &mut output),
        false => text::write(&outcome, arguments.top, &mut output),
    };
    // A reader that has seen enough, such as `head`, does not change the verdict.
    (written.and_then(|()| output.flush()))
        .or_else(|error| {
            (error.kind() == io::ErrorKind::BrokenPipe)
                .then_some(())
                .ok_or(error)
        })
        .context("cannot write the report")?;
    if arguments.json || arguments.output.is_some() {
        text::summary(&outcome)
            .iter()
            .for_each(|line| launch::say(format_args!("{line}")));
    }
    if let Some(path) = &arguments.write_suppressions {
        template::add(&outcome, path).with_context(|| cannot_write(path))?;
    }
    Ok(outcome.exit_status())
}
