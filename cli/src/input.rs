//! Opens a trace for a person: with a progress bar, and with notes on what it does not hold.

use std::fs::{self, File};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use tapmalloc_trace::{FileHeader, State};

use crate::reader::Trace;
use crate::units;

/// How many other processes' traces a note names.
const NAMED_RELATIVES: usize = 5;

/// Opens `path`, lets `work` replay it, and names the file in any error.
pub fn read<T>(
    path: &Path,
    work: impl FnOnce(&mut Trace<File>) -> Result<T>,
) -> Result<(Trace<File>, T)> {
    let name = || path.display().to_string();
    let mut trace = open(path).with_context(name)?;
    // It draws on standard error only if that is a terminal.
    let style = ProgressStyle::with_template("reading {wide_bar} {percent}%, {eta} left")?;
    let bar = ProgressBar::new(trace.record_bytes())
        .with_style(style)
        .with_finish(ProgressFinish::AndClear);
    trace.progress = Box::new(move |bytes| bar.inc(bytes));
    let result = work(&mut trace);
    trace.progress = Box::new(|_| ());
    Ok((trace, result.with_context(name)?))
}

fn open(path: &Path) -> Result<Trace<File>> {
    let metadata = path.metadata()?;
    ensure!(
        metadata.is_file(),
        "not a regular file. Name a trace on disk"
    );
    ensure!(
        metadata.len() > 0,
        "the file is empty. Make a trace with `tapmalloc record`"
    );
    Trace::open(File::open(path)?)
}

/// Whether events are missing that the process went on to cause.
pub fn is_incomplete(trace: &Trace<File>) -> bool {
    trace.truncated || trace.has_uncounted || trace.header.state == State::Stopped
}

/// What a reader of the figures has to know.
pub fn notes(path: &Path, trace: &Trace<File>) -> Vec<String> {
    let header = &trace.header;
    let mut notes = Vec::new();
    let mut note = |applies: bool, text: &str| {
        if applies {
            notes.push(format!("{} {text}", path.display()));
        }
    };
    note(
        trace.truncated,
        "is truncated. The figures cover what is there.",
    );
    note(
        trace.has_uncounted,
        "holds records that its headers do not count: it is damaged, or was copied while it was written. The figures leave them out.",
    );
    note(
        header.state == State::Stopped,
        "ends early: the recording stopped, as on a full disk, while the program went on.",
    );
    note(
        header.state == State::Recording,
        "ends without exit (a signal, _exit or exec, or it still runs). All that was live counts as leaked.",
    );
    let unchecked = units::bytes(trace.unchecked as f64);
    note(
        trace.unchecked != 0,
        &format!(
            "has no checksum for the last {unchecked} that the process wrote. Damage there would not show."
        ),
    );
    note(
        header.flags & FileHeader::FORKED != 0,
        "began at a fork. Blocks from before it are in the parent's trace.",
    );
    let interval = units::bytes(header.sample_interval as f64);
    note(
        header.sample_interval != 0,
        &format!("is sampled, once in {interval} on average. The figures are estimates."),
    );

    let relatives = relatives(path, header);
    for (file, trace) in relatives
        .iter()
        .take(NAMED_RELATIVES)
        .filter_map(|file| Some((file, open(file).ok()?)))
    {
        let process = trace.header.process;
        let command = trace.into_command().unwrap_or_default().join(" ");
        let who = match process == header.process {
            true => "After exec, this process".to_owned(),
            false => format!("Process {process}"),
        };
        notes.push(format!(
            "{who} has its own trace, {}: {command:.80}",
            file.display()
        ));
    }
    if let Some(more @ 1..) = relatives.len().checked_sub(NAMED_RELATIVES) {
        notes.push(format!(
            "{more} smaller traces of this run lie beside those."
        ));
    }
    notes
}

/// The traces that later processes of the same run wrote beside `path`, largest first.
fn relatives(path: &Path, first: &FileHeader) -> Vec<PathBuf> {
    let stem = path.file_name().unwrap_or_default().to_string_lossy();
    let stem = stem.strip_suffix(".tap").unwrap_or(&stem);
    let relative = |entry: fs::DirEntry| {
        let name = entry.file_name();
        let process = name
            .to_str()?
            .strip_prefix(stem)?
            .strip_prefix('.')?
            .split('.')
            .next()?;
        let (process, file) = (process.parse::<u32>().ok()?, path.with_file_name(&name));
        let header = open(&file).ok()?.header;
        let related = header.process == process && header.unix_start > first.unix_start;
        related.then_some((header.file_length, file))
    };
    let entries = fs::read_dir(folder_of(path))
        .into_iter()
        .flatten()
        .flatten();
    let mut relatives: Vec<_> = entries.filter_map(relative).collect();
    relatives.sort();
    relatives.into_iter().rev().map(|(_, file)| file).collect()
}

/// The folder that holds `path`.
pub fn folder_of(path: &Path) -> &Path {
    path.parent()
        .filter(|parent| !parent.as_os_str().is_empty())
        .unwrap_or(Path::new("."))
}
