//! Opens traces for a person: those that the options choose, with a progress bar, and with notes on
//! what they do not hold.

mod file;
mod notes;
pub mod pieces;
mod range;
mod relatives;

use std::collections::BTreeSet;
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;

use anyhow::{Result, ensure};
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use tapmalloc_trace::State;

pub use self::file::folder_of;
pub use self::range::RangeOptions;
use self::relatives::Relatives;
pub use self::relatives::files_of_run;
use crate::memory;
use crate::reader::{Process, Trace};

/// The options that choose processes.
#[derive(clap::Args, Clone)]
pub struct ProcessOptions {
    /// Add the traces of all other processes of the same run, and their earlier pieces, which lie beside TRACE
    #[arg(long)]
    pub tree: bool,
    /// As --tree, but keep only the processes with this id or program name; may be repeated
    #[arg(long, value_name = "PID|NAME")]
    process: Vec<String>,
}

/// The chosen traces.
pub struct Input {
    pub trace: Trace,
    /// Those of the same run that were not asked for.
    left_out: Vec<Process>,
    /// Why some that were asked for are not there.
    unreadable: Vec<String>,
    /// Notes on traces of other runs.
    other_runs: Vec<String>,
}

impl Input {
    /// From here on, this process and any that it starts take no more memory than there is.
    pub fn open(paths: &[PathBuf], options: &ProcessOptions) -> Result<Self> {
        memory::limit_to_available();
        let is_tree = options.tree || !options.process.is_empty();
        let (mut processes, mut left_out, mut unreadable) = (Vec::new(), Vec::new(), Vec::new());
        let (mut files, mut strangers) = (BTreeSet::new(), Vec::new());
        let mut is_new = |process: &Process| {
            let metadata = process.path.metadata();
            metadata.map_or(true, |file| files.insert((file.dev(), file.ino())))
        };
        for path in paths {
            let mut process = file::open(path)?;
            if paths.len() > 1 {
                process.close();
            }
            if !is_new(&process) {
                continue;
            }
            if is_tree {
                let earlier = pieces::before(&process);
                let began = earlier.last().unwrap_or(&process).header;
                let mut relatives = Relatives::of(&process.path, &began);
                let run = relatives.take_run();
                let theirs: Vec<_> = run.iter().flat_map(pieces::before).collect();
                let found = [earlier, theirs, run].into_iter().flatten();
                processes.extend(found.filter(&mut is_new));
                unreadable.extend(relatives.unreadable);
                strangers.extend(relatives.strangers);
            } else if paths.len() == 1 {
                left_out = Relatives::of(&process.path, &process.header).take_run();
            }
            processes.push(process);
        }
        let mut processes = pieces::join(processes);
        processes.sort_by_key(|process| process.header.unix_start);
        strangers.retain(&mut is_new);
        let other_runs = notes::on_other_runs(&processes, &strangers);
        options.keep_chosen(&mut processes)?;
        Ok(Self {
            trace: Trace::new(processes)?,
            left_out,
            unreadable,
            other_runs,
        })
    }

    /// Whether the run has other traces, which were not asked for.
    pub fn has_relatives(&self) -> bool {
        !self.left_out.is_empty()
    }

    /// Whether events are missing that a process caused. It is known after a replay.
    pub fn is_incomplete(&self) -> bool {
        let is_cut = |it: &Process| {
            it.truncated
                || it.has_uncounted
                || it.header.state == State::Stopped
                || it.header.piece != 0
        };
        !self.unreadable.is_empty() || self.trace.processes.iter().any(is_cut)
    }

    /// What a reader of the figures has to know. It is known after a replay.
    pub fn notes(&self) -> Vec<String> {
        let mut notes = self.other_runs.clone();
        notes.extend(notes::on_files(&self.trace.processes));
        let unreadable = self.unreadable.iter();
        notes.extend(unreadable.map(|fault| format!("A process is left out: {fault}.")));
        notes.extend(notes::on_relatives(&self.trace.header, &self.left_out));
        notes
    }
}

impl ProcessOptions {
    /// Whether only some processes of the run are wanted.
    pub fn chooses(&self) -> bool {
        !self.process.is_empty()
    }

    fn keep_chosen(&self, processes: &mut Vec<Process>) -> Result<()> {
        let is_called = |process: &Process, name: &str| {
            process.program() == name || name.parse() == Ok(process.header.process)
        };
        for name in &self.process {
            ensure!(
                processes.iter().any(|process| is_called(process, name)),
                "no process of this run has the id or name `{name}`. `tapmalloc report --tree` lists them"
            );
        }
        if !self.process.is_empty() {
            processes.retain(|process| self.process.iter().any(|name| is_called(process, name)));
        }
        Ok(())
    }
}

/// Lets `work` replay `trace` once, with a progress bar.
pub fn read<T>(trace: &mut Trace, work: impl FnOnce(&mut Trace) -> Result<T>) -> Result<T> {
    // It draws on standard error only if that is a terminal.
    let style = ProgressStyle::with_template("reading {wide_bar} {percent}%, {eta} left")?;
    let bar = ProgressBar::new(trace.record_bytes())
        .with_style(style)
        .with_finish(ProgressFinish::AndClear);
    trace.progress = Box::new(move |bytes| bar.inc(bytes));
    let result = work(trace);
    trace.progress = Box::new(|_| ());
    result
}
