//! `tapmalloc report`: gathers the figures, which `text`, `json` and `page` then only lay out.

mod json;
mod page;
mod ranking;
mod suppressions;
mod text;

use std::io::{self, BufWriter, Write};
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Result, bail};
use rustc_hash::FxHashMap;
use tapmalloc_trace::FileHeader;

use self::ranking::Section;
use self::suppressions::{Suppression, Suppressions};
use crate::analysis::{Amount, Analysis, Cost, Profile};
use crate::reader::Catalog;
use crate::symbols::Symbols;
use crate::{input, units};

#[derive(clap::Args)]
pub struct Arguments {
    /// The trace, from `tapmalloc record`
    trace: PathBuf,
    /// Print JSON
    #[arg(long)]
    json: bool,
    /// Write an interactive page, as one file that needs no network
    #[arg(long, value_name = "OUT", conflicts_with_all = ["json", "diff", "top", "stacks"])]
    html: Option<PathBuf>,
    /// Show what changed since an older trace
    #[arg(long, value_name = "OLD")]
    diff: Option<PathBuf>,
    /// Exit with 1 if more than this leaked (with --diff: more than in OLD)
    #[arg(long, value_name = "SIZE", value_parser = units::parse_size)]
    max_leaked: Option<u64>,
    /// Leave out the leaks named in a LeakSanitizer suppression file; may be repeated
    #[arg(long, value_name = "FILE")]
    suppressions: Vec<PathBuf>,
    /// Report the blocks that libc and libstdc++ keep until exit as leaks too
    #[arg(long)]
    no_builtin_suppressions: bool,
    /// How many call sites to list in each section
    #[arg(long, value_name = "N", default_value_t = 10)]
    top: usize,
    /// How many stacks to list under each call site
    #[arg(long, value_name = "N", default_value_t = 3)]
    stacks: usize,
}

/// The cost of each stack of [`Symbols`].
type Costs = FxHashMap<u32, Cost>;

/// The figures of one trace, or their change from another.
struct Summary {
    run_time: f64,
    events: f64,
    allocation_rate: f64,
    peak_resident: f64,
    heap: Cost,
    device: Cost,
    suppressed: Amount,
}

/// One trace, added up.
struct Run {
    header: FileHeader,
    command: Vec<String>,
    incomplete: bool,
    peak_time: u64,
    summary: Summary,
    heap: Costs,
    device: Costs,
    suppressions: Vec<Suppression>,
    notes: Vec<String>,
    catalog: Catalog,
    /// For each of the catalog's stacks, that of [`Symbols`].
    stacks: Vec<u32>,
}

struct Report<'a> {
    arguments: &'a Arguments,
    run: Run,
    symbols: Symbols,
    sections: Vec<Section>,
}

pub fn report(arguments: &Arguments) -> Result<ExitCode> {
    let mut symbols = Symbols::default();
    symbols.functions_only = arguments.diff.is_some();
    let mut run = Run::read(&arguments.trace, arguments, &mut symbols)?;
    if let Some(old) = &arguments.diff {
        run.subtract(Run::read(old, arguments, &mut symbols)?);
    }
    run.notes.extend(symbols.notes.iter().cloned());
    if let Some(output) = &arguments.html {
        page::write(&arguments.trace, &mut run, &symbols, output)?;
        return verdict(&run, arguments);
    }
    let sections = ranking::sections(&run, &symbols, arguments);
    let report = Report {
        arguments,
        run,
        symbols,
        sections,
    };

    let mut output = BufWriter::new(io::stdout().lock());
    let written = match arguments.json {
        true => json::write(&report, &mut output),
        false => text::write(&report, &mut output),
    };
    // A reader that has seen enough, such as `head`, does not change the verdict.
    match written.and_then(|()| output.flush()) {
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => {
            bail!("cannot write the report: {error}")
        }
        _ => verdict(&report.run, arguments),
    }
}

fn verdict(run: &Run, arguments: &Arguments) -> Result<ExitCode> {
    let leaked = run.summary.heap.leaked.bytes + run.summary.device.leaked.bytes;
    match arguments.max_leaked {
        Some(limit) if leaked > limit as f64 => {
            let more = if arguments.diff.is_some() {
                " more"
            } else {
                ""
            };
            let (leaked, limit) = (units::count(leaked), units::count(limit as f64));
            eprintln!("tapmalloc: {leaked}{more} bytes leaked, and --max-leaked allows {limit}");
            Ok(ExitCode::FAILURE)
        }
        Some(_) if run.incomplete => {
            bail!("--max-leaked cannot be checked on an incomplete trace. Record it again")
        }
        _ => Ok(ExitCode::SUCCESS),
    }
}

impl Run {
    fn read(path: &Path, arguments: &Arguments, symbols: &mut Symbols) -> Result<Self> {
        let mut suppressions =
            Suppressions::load(&arguments.suppressions, !arguments.no_builtin_suppressions)?;
        let (trace, mut analysis) = input::read(path, Analysis::of)?;
        let stacks = symbols.resolve(&trace.catalog);

        let mut suppressed = Amount::default();
        let mut gather = |profile: &mut Profile| {
            let (mut costs, mut total) = (Costs::default(), Cost::default());
            for (stack, mut cost) in profile.costs() {
                let stack = stacks[stack as usize];
                if cost.leaked.blocks >= 0.5 && suppressions.hide(symbols, stack, cost.leaked) {
                    suppressed += std::mem::take(&mut cost.leaked);
                }
                *costs.entry(stack).or_default() += cost;
                total += cost;
            }
            (costs, total)
        };
        let (heap, heap_total) = gather(&mut analysis.heap);
        let (device, device_total) = gather(&mut analysis.device);
        let run_time = trace.catalog.run_time as f64;
        Ok(Self {
            header: trace.header,
            incomplete: input::is_incomplete(&trace),
            notes: input::notes(path, &trace),
            peak_time: analysis.heap.peak_time,
            summary: Summary {
                run_time,
                events: analysis.events as f64,
                allocation_rate: heap_total.allocated.blocks / run_time.max(1.0) * 1e9,
                peak_resident: trace.catalog.peak_resident as f64,
                heap: heap_total,
                device: device_total,
                suppressed,
            },
            command: trace.catalog.command.clone(),
            catalog: trace.catalog,
            stacks,
            heap,
            device,
            suppressions: suppressions.list,
        })
    }

    fn subtract(&mut self, old: Self) {
        for (costs, old) in [(&mut self.heap, old.heap), (&mut self.device, old.device)] {
            for (stack, cost) in old {
                *costs.entry(stack).or_default() += -cost;
            }
        }
        for (entry, old) in self.suppressions.iter_mut().zip(old.suppressions) {
            entry.hidden += -old.hidden;
        }
        self.incomplete |= old.incomplete;
        self.notes.extend(old.notes);
        let (summary, old) = (&mut self.summary, old.summary);
        summary.run_time -= old.run_time;
        summary.events -= old.events;
        summary.allocation_rate -= old.allocation_rate;
        summary.peak_resident -= old.peak_resident;
        summary.heap += -old.heap;
        summary.device += -old.device;
        summary.suppressed += -old.suppressed;
    }
}
