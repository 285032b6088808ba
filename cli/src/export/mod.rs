//! `tapmalloc export`: a trace in the formats of other tools.

mod buffers;
mod folded;
mod perfetto;
mod pprof;
mod rows;
mod tables;

use std::collections::BTreeMap;
use std::fs::{File, Permissions};
use std::io::{self, BufWriter, Read, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use tapmalloc_trace::{FileHeader, FormatError};

use crate::analysis::{Analysis, Cost, Measure, TimeRange};
use crate::input::{self, Input, ProcessOptions, RangeOptions};
use crate::reader::Trace;
use crate::symbols::Symbols;
use crate::{memory, units};

#[derive(clap::Args)]
pub struct Arguments {
    /// The trace, from `tapmalloc record`; several make one pprof or folded profile
    #[arg(value_name = "TRACE", required = true)]
    traces: Vec<PathBuf>,
    #[command(flatten)]
    processes: ProcessOptions,
    #[command(flatten)]
    range: RangeOptions,
    /// What to write
    #[arg(long)]
    format: Format,
    /// The file to write, or - for standard output
    #[arg(short, long, value_name = "OUT")]
    output: PathBuf,
    /// What the numbers of folded stacks count
    #[arg(long, default_value = "allocated")]
    cost: Measure,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Format {
    /// Every event, in the columns of ROCm's memory traces
    Csv,
    /// The same records, with tables of kinds, operations and agents
    Json,
    /// A timeline for ui.perfetto.dev
    Perfetto,
    /// A heap profile for pprof
    Pprof,
    /// Stacks for flame graph tools
    Folded,
    /// The pages of each named buffer that each phase wrote and read, as JSON
    Buffers,
}

pub fn export(arguments: &Arguments) -> Result<()> {
    let mut symbols = Symbols::default();
    let range = arguments.range.get()?;
    let mut input = Input::open(&arguments.traces, &arguments.processes)?;
    let processes = input.trace.processes.len();
    ensure!(
        processes == 1 || matches!(arguments.format, Format::Pprof | Format::Folded),
        "this format holds one process, and these are {processes}. Name one trace, or export pprof or folded"
    );
    write_whole(&arguments.output, |output| {
        input::read(&mut input.trace, |trace| match arguments.format {
            Format::Csv => tables::write_csv(trace, range, output),
            Format::Json => tables::write_json(trace, range, output),
            Format::Perfetto => perfetto::write(trace, range, output),
            Format::Buffers => buffers::write(trace, range, output),
            Format::Pprof => {
                let costs = heap_costs(trace, range, &mut symbols)?;
                pprof::write(trace, range, &costs, &symbols, output)
            }
            Format::Folded => {
                let costs = heap_costs(trace, range, &mut symbols)?;
                folded::write(&costs, &symbols, arguments.cost, output)
            }
        })?;
        arguments.range.check(&input.trace)
    })?;
    for note in input.notes().iter().chain(&symbols.notes) {
        eprintln!("tapmalloc: {}", units::printable(note));
    }
    Ok(())
}

/// The cost of each stack of `symbols`.
fn heap_costs(
    trace: &mut Trace,
    range: TimeRange,
    symbols: &mut Symbols,
) -> Result<BTreeMap<u32, Cost>> {
    let mut analysis = Analysis::of(trace, range)?;
    let stacks = symbols.resolve(&trace.catalog);
    let mut costs = BTreeMap::new();
    for (stack, cost) in analysis.heap.costs() {
        *costs.entry(stacks[stack as usize]).or_default() += cost;
    }
    Ok(costs)
}

pub fn is_standard_output(path: &Path) -> bool {
    path == Path::new("-") || path == Path::new("/dev/stdout")
}

/// Fails as [`write_whole`] would before it writes, and changes nothing.
pub fn check_writable(path: &Path) -> Result<()> {
    // Opening a pipe would end its reader's input.
    if path.exists() && !path.is_file() && !path.is_dir() {
        return Ok(());
    }
    let mut has_begun = false;
    let tried = write_whole(path, |_| {
        has_begun = true;
        Err(anyhow::anyhow!("only a trial"))
    });
    if has_begun { Ok(()) } else { tried }
}

/// Lets `work` write to `path`, which keeps its old contents unless all goes well.
pub fn write_whole<T>(path: &Path, work: impl FnOnce(&mut dyn Write) -> Result<T>) -> Result<T> {
    let failure = || format!("cannot write {}", path.display());
    let buffered = |output: &mut dyn Write| {
        let mut output = BufWriter::with_capacity(1 << 16, Named { output, path });
        let result = work(&mut output)?;
        output.flush()?;
        Ok::<_, anyhow::Error>(result)
    };
    if is_standard_output(path) {
        return buffered(&mut io::stdout().lock());
    }
    if path.exists() && !path.is_file() {
        return buffered(&mut File::create(path).with_context(failure)?);
    }
    let mut start = [0; 8];
    let is_trace = File::open(path)
        .and_then(|mut file| file.read_exact(&mut start))
        .is_ok()
        && FileHeader::parse(&start) != Err(FormatError::Foreign);
    ensure!(
        !is_trace,
        "{} is a trace, and would be lost. Give the output another name",
        path.display()
    );

    let target = path.canonicalize().unwrap_or_else(|_| path.to_owned());
    let permissions = target
        .metadata()
        .map_or(Permissions::from_mode(0o666), |old| old.permissions());
    let partial = tempfile::Builder::new()
        .permissions(permissions)
        .tempfile_in(input::folder_of(&target));
    let mut partial = partial.with_context(failure)?;
    memory::remove_on_exhaustion(partial.path());
    let result = buffered(partial.as_file_mut())?;
    partial.persist(&target).with_context(failure)?;
    Ok(result)
}

/// Names the output in its errors, which would otherwise read as faults of the trace.
struct Named<'a> {
    output: &'a mut dyn Write,
    path: &'a Path,
}

impl Write for Named<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.output.write(bytes).map_err(|error| {
            io::Error::new(
                error.kind(),
                format!("cannot write {}: {error}", self.path.display()),
            )
        })
    }

    fn flush(&mut self) -> io::Result<()> {
        self.output.flush()
    }
}
