//! `tapmalloc profile`: which stacks of a running process allocate, and what of that stays.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, Write};
use std::os::fd::AsRawFd;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use anyhow::Result;
use tapmalloc_trace::live::{COLUMNS, Snapshot, Values};

use super::process::Process;
use super::top;
use super::window::{self, Seen, Window};
use crate::reader::{Catalog, ModuleFile};
use crate::symbols::{Symbols, Wrappers, files};
use crate::{export, pprof, units};

#[derive(clap::Args)]
pub struct Arguments {
    /// The process
    #[arg(value_name = "PID")]
    process: u32,
    /// Sample for this long [default: until Ctrl-C]
    #[arg(long, value_name = "N", value_parser = units::parse_time)]
    seconds: Option<u64>,
    /// Write the profile there for pprof, or with - to standard output
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
    /// Sample one block in this many allocated bytes, unless the process is sampling already
    #[arg(long, value_name = "BYTES", default_value = "64k", value_parser = parse_interval)]
    sample: u64,
    /// How many call sites to list in each section
    #[arg(long, value_name = "N", default_value_t = 5)]
    top: usize,
}

fn parse_interval(text: &str) -> Result<u64, String> {
    Some(units::parse_size(text)?)
        .filter(|&bytes| bytes > 0)
        .ok_or("expected at least 1 byte".into())
}

pub fn profile(arguments: &Arguments) -> Result<()> {
    let process = Process::open(arguments.process, true)?;
    if let Some(path) = &arguments.output {
        export::check_writable(path)?;
    }
    // Opened now, since the process may be gone when its files are needed.
    let [root, program] = ["root", "exe"].map(|name| process.open_file(name));
    let length = arguments
        .seconds
        .map_or(Duration::MAX, Duration::from_nanos);
    let start = SystemTime::now().duration_since(UNIX_EPOCH)?;
    let window = window::watch(&process, arguments.sample, length, || {
        if arguments.seconds.is_none() {
            eprintln!(
                "tapmalloc: sampling process {}; press Ctrl-C to stop",
                process.id
            );
        }
    })?;

    let (catalog, by_stack) = gather(&window);
    let mut symbols = Symbols::default();
    symbols.wrappers = Wrappers::new(&[], true);
    for module in catalog.modules.values().iter().skip(1) {
        let file = file_of(module, root.as_ref(), program.as_ref());
        symbols
            .known_files
            .extend(file.map(|file| (module.clone(), file)));
    }
    let (stacks, mut rows) = (symbols.resolve(&catalog), BTreeMap::new());
    for (stack, values) in by_stack {
        top::add(rows.entry(stacks[stack as usize]).or_default(), &values);
    }
    let snapshots = || {
        window
            .heaps
            .iter()
            .filter_map(|seen| seen.latest.as_deref())
    };
    let interval = snapshots().map(|it| it.status.interval.load(Relaxed)).max();
    let interval = interval.unwrap_or(arguments.sample);
    let mut notes = notes(&window, interval);
    notes.extend(symbols.notes.iter().cloned());

    let mut text: Box<dyn Write> = Box::new(io::stdout().lock());
    if let Some(path) = &arguments.output {
        let description = pprof::Description {
            start: start.as_nanos() as u64,
            duration: window.length.as_nanos() as u64,
            interval,
            comments: [process.command.clone()]
                .into_iter()
                .chain(notes.clone())
                .collect(),
            columns: COLUMNS.into(),
            first_view: "inuse_space",
            modules: catalog.modules.values()[1..].to_vec(),
        };
        let rows = rows.iter().map(|(&stack, values)| (stack, values.to_vec()));
        export::write_whole(path, |output| {
            pprof::write(&description, rows, &symbols, output)
        })?;
        if export::is_standard_output(path) {
            text = Box::new(io::stderr());
        }
    }
    top::write(&rows, &symbols, interval, arguments.top, &mut text)?;
    notes
        .iter()
        .try_for_each(|note| writeln!(text, "{}", units::printable(note)))?;
    Ok(())
}

/// The stacks of all heaps, and for each what it allocated in the window and what it has live.
fn gather(window: &Window) -> (Catalog, Vec<(u32, Values)>) {
    let (mut catalog, mut rows) = (Catalog::default(), Vec::new());
    for Seen { before, latest, .. } in &window.heaps {
        let Some(latest) = latest.as_deref().or(before.as_deref()) else {
            continue;
        };
        let known = latest
            .stacks
            .modules()
            .map(|(module, _)| catalog.module(&module));
        let modules = Vec::from_iter([0].into_iter().chain(known));
        let mut stacks = vec![0];
        for frame in &latest.stacks.frames()[1..] {
            let caller = stacks.get(frame.caller as usize).copied().unwrap_or(0);
            let module = modules.get(frame.module as usize).copied().unwrap_or(0);
            stacks.push(catalog.stack(caller, module, frame.address));
        }
        let start = |snapshot: &Snapshot| snapshot.status.start.load(Relaxed);
        let before = before
            .as_deref()
            .filter(|before| start(before) == start(latest));
        for (stack, values) in latest.rows() {
            let mut values = *values;
            if let Some(earlier) = before.map(|before| before.values[stack as usize]) {
                [values[0], values[1]] = [values[0] - earlier[0], values[1] - earlier[1]];
            }
            if values != Values::default() {
                rows.push((stacks[stack as usize], values));
            }
        }
    }
    (catalog, rows)
}

/// The file of `module` as the process sees it, which may be in another mount namespace, or replaced.
fn file_of(module: &ModuleFile, root: Option<&File>, program: Option<&File>) -> Option<PathBuf> {
    let through = |file: &File| PathBuf::from(format!("/proc/self/fd/{}", file.as_raw_fd()));
    let inside =
        root.and_then(|root| Some(through(root).join(module.path.strip_prefix("/").ok()?)));
    let program = program.map(through).filter(|_| !module.build_id.is_empty());
    let found = inside
        .into_iter()
        .chain(program)
        .find(|file| files::is_build_of(file, module))?;
    // Debug information is found beside a file's usual name.
    let identity = |path: &Path| path.metadata().ok().map(|it| (it.dev(), it.ino()));
    Some(if identity(&module.path) == identity(&found) {
        module.path.clone()
    } else {
        found
    })
}

/// What a reader has to know of the figures.
fn notes(window: &Window, interval: u64) -> Vec<String> {
    let snapshots = || {
        window
            .heaps
            .iter()
            .filter_map(|seen| seen.latest.as_deref().or(seen.before.as_deref()))
    };
    let (length, every) = (
        units::duration(window.length.as_nanos() as f64),
        units::bytes(interval as f64),
    );
    let is_own = snapshots().any(|it| it.status.ticket.load(Relaxed) == 0);
    let mut notes = vec![match is_own {
        true => format!(
            "The process was sampling already, so these are estimates from its own sample every {every}. What is \
             in use is all since it began to; what was allocated is of the last {length}."
        ),
        false => format!(
            "These are estimates from a sample every {every}, of the blocks that were allocated in {length}. \
             Older blocks are not shown."
        ),
    }];
    if snapshots().all(|it| it.rows().next().is_none()) {
        notes.push("No block was sampled: the process allocated little or nothing. It takes more time, or a shorter interval.".into());
    }
    if window.heaps.iter().any(|seen| seen.was_restarted) || window.was_suspended && !is_own {
        notes.push("Sampling was interrupted, by the program or by suspending this command, so the figures cover only a part of that time.".into());
    }
    notes.extend(
        window
            .has_exited
            .then(|| "The process has since exited, or started another program.".into()),
    );
    notes.extend(snapshots().flat_map(Snapshot::losses).map(str::to_owned));
    notes
}
