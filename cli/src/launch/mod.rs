//! `tapmalloc run` and `tapmalloc record`.
//!
//! Both end in `exec`, so the program has this process's id, terminal, signals and exit status.

pub mod library;
pub mod program;
mod write_signals;

use std::ffi::OsString;
use std::fmt;
use std::fs::{self, File};
use std::io::{self, IsTerminal, Write};
use std::os::unix::process::CommandExt;
use std::path::{self, Path, PathBuf};
use std::process::{Command, ExitCode};

use anyhow::{Context, Result, bail};

use crate::input::{files_of_run, pieces};
use crate::settings::{COUNTERS, HOOK_MODES};
use crate::symbols::{files, libraries};
use crate::units;

/// Exit statuses for when the program never starts, as `env` and `timeout` have them.
pub const OUR_FAILURE: u8 = 125;
const CANNOT_RUN: u8 = 126;
const NOT_FOUND: u8 = 127;

#[derive(clap::Args, Default)]
pub struct Run {
    /// How other code's calls to mmap and its kin are caught
    #[arg(long, value_name = "MODE", value_parser = HOOK_MODES, ignore_case = true)]
    hooks: Option<String>,
    /// Measure each call of malloc, mmap and their kin, and print a table at exit
    #[arg(long, value_name = "NAME", value_parser = COUNTERS, ignore_case = true)]
    perf: Option<String>,
    /// The program and its arguments
    #[arg(value_name = "PROGRAM", required = true, trailing_var_arg = true)]
    command: Vec<OsString>,
}

#[derive(clap::Args)]
pub struct Record {
    /// The trace to write; each further process writes NAME.PID.tap beside it [default: PROGRAM.tap]
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
    /// Replace FILE if it exists, and remove its pieces and its child processes' traces
    #[arg(short, long)]
    force: bool,
    /// Record only a sample of blocks: one in this many allocated bytes, such as 512k
    #[arg(long, value_name = "BYTES", value_parser = units::parse_size)]
    sample: Option<u64>,
    /// Cut the trace into pieces of at most this size, such as 100M; full ones become NAME.piece-N.tap
    #[arg(long, value_name = "SIZE", value_parser = parse_piece_size)]
    max_size: Option<u64>,
    /// How many pieces each process keeps, the one that it writes included; 4 unless given
    #[arg(long, value_name = "N", requires = "max_size", value_parser = clap::value_parser!(u16).range(1..=1000))]
    keep: Option<u16>,
    #[command(flatten)]
    run: Run,
}

/// A size under the recorder's least is most likely a number without its unit.
fn parse_piece_size(text: &str) -> Result<u64, String> {
    match units::parse_size(text)? {
        ..0x1_0000 => Err("a piece takes at least 64k. Give a size such as 100M".to_owned()),
        size => Ok(size),
    }
}

pub fn run(arguments: &Run) -> ExitCode {
    start(arguments.prepare())
}

pub fn record(arguments: &Record) -> ExitCode {
    start(arguments.prepare())
}

/// Unlike `eprintln!`, it lets the program start even if standard error takes nothing.
pub fn say(message: fmt::Arguments<'_>) {
    let _ = writeln!(io::stderr(), "tapmalloc: {message}");
}

/// Returns only if the program could not be started.
fn start(command: Result<Command>) -> ExitCode {
    let error = match command {
        Ok(mut command) => {
            write_signals::pass_on(&mut command);
            let error = command.exec();
            anyhow::Error::new(NotStarted(command.get_program().into(), error))
        }
        Err(error) => error,
    };
    fail(&error)
}

/// What `run` would start for these words, and the program's file.
pub fn prepare(command: &[OsString]) -> Result<(Command, PathBuf)> {
    let run = Run {
        command: command.to_vec(),
        ..Run::default()
    };
    Ok((run.prepare()?, run.program()?))
}

/// Starts `command` as a child, and returns its id.
pub fn spawn(mut command: Command) -> Result<u32> {
    write_signals::pass_on(&mut command);
    let child = command.spawn();
    Ok(child
        .map_err(|error| NotStarted(command.get_program().into(), error))?
        .id())
}

/// Says what went wrong, and gives a status that the program's own is unlikely to be.
pub fn fail(error: &anyhow::Error) -> ExitCode {
    say(format_args!("{error:#}"));
    ExitCode::from(match error.downcast_ref() {
        Some(NotStarted(_, cause)) if cause.kind() == io::ErrorKind::NotFound => NOT_FOUND,
        Some(_) => CANNOT_RUN,
        None => OUR_FAILURE,
    })
}

#[derive(Debug)]
struct NotStarted(PathBuf, io::Error);

impl std::error::Error for NotStarted {}

impl fmt::Display for NotStarted {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "cannot run {}: {}", self.0.display(), self.1)
    }
}

impl Run {
    /// The program's file. A mistyped name must fail here, before `--force` removes a trace.
    fn program(&self) -> Result<PathBuf, NotStarted> {
        program::locate(&self.command[0])
            .map_err(|error| NotStarted(self.command[0].clone().into(), error))
    }

    fn prepare(&self) -> Result<Command> {
        let (program, name) = (self.program()?, self.command[0].display());
        if let Some(trouble) = program::sanitizer(&program) {
            say(format_args!(
                "{name} {trouble}; to run it on tapmalloc, build it without the sanitizer"
            ));
        }
        if let Some(obstacle) = program::obstacle(&program) {
            say(format_args!(
                "{name} {obstacle}, so it runs on tapmalloc only if it was built with it"
            ));
        }
        let mut command = Command::new(&self.command[0]);
        command
            .args(&self.command[1..])
            .env("LD_PRELOAD", library::preload_list(&library::unpack()?));
        command.envs(std::env::current_exe().map(|own| ("TAPMALLOC_SYMBOLIZER", own)));
        command.envs(
            self.hooks
                .as_ref()
                .map(|mode| ("TAPMALLOC_MMAP_HOOK_MODE", mode)),
        );
        command.envs(
            self.perf
                .as_ref()
                .map(|name| ("TAPMALLOC_PERF_COUNTER", name)),
        );
        Ok(command)
    }
}

impl Record {
    fn prepare(&self) -> Result<Command> {
        let mut command = self.run.prepare()?;
        let program = self.run.program()?;
        let output = self.output.clone().unwrap_or_else(|| {
            Path::new(program.file_name().unwrap_or_default()).with_added_extension("tap")
        });
        self.clear_the_way(&output)
            .with_context(|| format!("cannot record to {}", output.display()))?;
        files::keep(&program);
        command.envs(libraries::prepare().map(|folder| ("TAPMALLOC_KEEP_LIBRARIES", folder)));

        command.env("TAPMALLOC_RECORD", path::absolute(&output)?);
        for (name, number) in [
            ("TAPMALLOC_SAMPLE", self.sample),
            ("TAPMALLOC_RECORD_MAX_SIZE", self.max_size),
            ("TAPMALLOC_RECORD_KEEP", self.keep.map(u64::from)),
        ] {
            command.envs(number.map(|number| (name, number.to_string())));
        }
        if io::stderr().is_terminal() {
            say(format_args!(
                "recording; afterwards, run `tapmalloc report {}`",
                output.display()
            ));
        }
        Ok(command)
    }

    /// Makes sure that the recorder can create `output`.
    fn clear_the_way(&self, output: &Path) -> Result<()> {
        if output.symlink_metadata().is_ok() {
            if output.exists() && !output.is_file() {
                bail!("it is not a regular file. Give -o the name of one");
            } else if !self.force {
                bail!("it exists. Give -o another name, or replace it with --force");
            }
            // They would pass for part of the new run.
            for file in files_of_run(output) {
                fs::remove_file(&file)
                    .with_context(|| format!("cannot remove {}", file.display()))?;
            }
            // Not truncated: a program that still records there has it mapped.
            fs::remove_file(output)?;
        }
        // The recorder would leave them among its own, and they would take disk beyond the limit.
        for piece in self.max_size.iter().flat_map(|_| pieces::beside(output)) {
            if !self.force {
                bail!(
                    "{} is a piece of an earlier trace. Give -o another name, or replace all pieces with --force",
                    piece.path.display()
                );
            }
            fs::remove_file(piece.path)?;
        }
        File::create_new(output)?;
        Ok(fs::remove_file(output)?)
    }
}
