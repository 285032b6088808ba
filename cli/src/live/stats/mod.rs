//! `tapmalloc stats`: where the resident memory of a running process is.

mod reading;
mod text;

use std::io::{self, IsTerminal, Write};
use std::thread;
use std::time::Duration;

use anyhow::{Context, Result};

use self::reading::Reading;
use super::process::Process;

#[derive(clap::Args)]
pub struct Arguments {
    /// The process
    #[arg(value_name = "PID")]
    process: u32,
    /// Print them again every second, until the process exits
    #[arg(long)]
    watch: bool,
    /// Print JSON, on one line for each reading
    #[arg(long)]
    json: bool,
}

pub fn stats(arguments: &Arguments) -> Result<()> {
    let process = Process::open(arguments.process, false)?;
    let (mut output, mut last) = (io::stdout().lock(), None);
    loop {
        let reading = Reading::of(&process);
        if reading.is_none() && last.is_some() && !process.is_running() {
            eprintln!(
                "tapmalloc: process {} has exited, or started another program",
                process.id
            );
            return Ok(());
        }
        let reading = reading.with_context(|| {
            format!(
                "cannot read the heap of process {}: it has exited, or is damaged",
                process.id
            )
        })?;
        let mut text = Vec::new();
        if arguments.json {
            writeln!(text, "{}", reading.json(&process))?;
        } else {
            match (arguments.watch && output.is_terminal(), &last) {
                (true, _) => write!(text, "\x1b[H\x1b[2J")?,
                (false, Some(_)) => writeln!(text)?,
                (false, None) => {}
            }
            reading.write(&process, last.as_ref(), &mut text)?;
        }
        output.write_all(&text)?;
        output.flush()?;
        if !arguments.watch {
            return Ok(());
        }
        last = Some(reading);
        thread::sleep(Duration::from_secs(1));
    }
}
