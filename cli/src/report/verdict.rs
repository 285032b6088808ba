//! The exit status of `report` under `--max-leaked`, `--max-lost` and `--no-new-leaks`.
//!
//! A limit is about the whole run, and is never kept on the strength of what was not seen. So the traces
//! of the other processes are read too, and whatever may hide a leak gives an error.

use std::path::Path;
use std::process::ExitCode;

use anyhow::{Result, bail};
use tapmalloc_trace::{FileHeader, State};

use super::arguments::Arguments;
use super::leaks::has_other_malloc;
use super::run::{ProcessTotals, Run};
use super::text::describe;
use crate::reader::Process;
use crate::symbols::{Symbols, allocators};
use crate::units::{self, plural, printable};

/// How many processes or stacks a verdict names.
const NAMED: usize = 5;
const PIECE: &str =
    "a piece of a longer recording. Keep all pieces and add --tree, or record without --max-size";

/// What the verdict needs to know of a run, from before an older one is subtracted.
#[derive(Default)]
pub struct Sight {
    /// The end is missing, so even what seems leaked may have been freed.
    is_continued: bool,
    /// Why a leak may be missing, in words that follow "cannot be checked".
    gap: Option<String>,
    /// Why lost blocks may be missing besides.
    scan_gap: Option<String>,
    sample_interval: f64,
    /// The variance of the estimate of what leaked, at most.
    variance: f64,
    /// Other processes of the run have traces that were not read.
    pub has_more: bool,
}

fn name(process: &Process) -> String {
    let command = [process.program()]
        .into_iter()
        .chain(process.facts.command.iter().skip(1).map(String::as_str));
    let command = printable(&Vec::from_iter(command).join(" "));
    format!("process {} ({command:.80})", process.header.process)
}

/// Whether the process went on as another program, which has a trace among `all`.
fn is_replaced(process: &Process, all: &[Process]) -> bool {
    let is_next = |other: &Process| {
        other.header.process == process.header.process
            && other.header.flags & FileHeader::FORKED == 0
            && other.header.unix_start > process.header.unix_start
    };
    process.facts.scan.is_none() && all.iter().any(is_next)
}

fn gap_in(run: &Run, arguments: &Arguments) -> Option<String> {
    let all = &run.trace.processes;
    if all.iter().any(|it| it.header.piece != 0) {
        return Some(format!(" on {PIECE}"));
    } else if run.incomplete {
        return Some(" on an incomplete trace. Record it again".into());
    }
    let mut processes = all.iter().zip(&run.processes);
    if let Some((process, _)) =
        processes.find(|(process, totals)| has_other_malloc(process, totals.allocated))
    {
        return Some(format!(
            ": {} has a malloc of its own, whose blocks are not recorded. Build it without",
            name(process)
        ));
    }
    let mut modules = run.trace.catalog.modules.values().iter();
    let is_program = |path: &Path| all.iter().any(|it| path.ends_with(it.program()));
    let linked = |path: &Path| is_program(path).then(|| allocators::linked_into(path))?;
    if let Some((path, allocator)) = modules.find_map(|it| Some((&it.path, linked(&it.path)?))) {
        return Some(format!(
            ": {} has a malloc of its own, from {allocator}, whose blocks are not recorded. Build it without",
            path.display()
        ));
    }
    let sum = |count: fn(&FileHeader) -> u32| {
        all.iter()
            .map(|it| u64::from(count(&it.header)))
            .sum::<u64>()
    };
    let programs = sum(|header| (header.flags & FileHeader::FORKED == 0).into());
    let missing = (sum(|header| header.execs) + 1).saturating_sub(programs.max(1));
    match (missing, sum(|header| header.untraced_forks)) {
        _ if arguments.processes.chooses() => {}
        (count @ 1.., _) => {
            return Some(format!(
                ": the run started {} with no trace here. Such a program is static or set-user-id, has lost its environment, or runs as a user who cannot write there. `tapmalloc leaks` names it",
                plural(count as f64, "program")
            ));
        }
        (_, count @ 1..) => {
            return Some(format!(
                ": {} could not create a trace, as after dropping root, or had allocated nothing when it crashed, was killed or went on running. `tapmalloc leaks` tells which",
                if count == 1 {
                    "1 forked child".into()
                } else {
                    format!("{count} forked children")
                }
            ));
        }
        _ => {}
    }
    let has_ended = |it: &&Process| it.header.state != State::Recording || it.facts.scan.is_some();
    let cut = all
        .iter()
        .find(|it| !has_ended(it) && !is_replaced(it, all))?;
    Some(format!(
        ": {} ends without exit. It crashed or was killed, or it still runs",
        name(cut)
    ))
}

impl Sight {
    pub fn of(run: &Run, arguments: &Arguments) -> Self {
        let (all, interval) = (
            &run.trace.processes,
            run.trace.header.sample_interval as f64,
        );
        let scan_gap = |process: &Process| {
            let reason = match process.facts.scan {
                _ if interval > 0.0 => "its trace is sampled".into(),
                Some(scan) => scan.obstacle()?.to_string(),
                None if is_replaced(process, all) => return None,
                None => "its trace is from a release that made no scan".into(),
            };
            Some(format!(
                ": {} was not scanned, since {reason}",
                name(process)
            ))
        };
        Self {
            is_continued: all.iter().any(|it| it.header.is_continued),
            gap: gap_in(run, arguments),
            scan_gap: all.iter().find_map(scan_gap),
            sample_interval: interval,
            variance: interval * run.summary.heap.leaked.bytes,
            has_more: run.has_relatives,
        }
    }

    /// For a comparison, which needs to see both runs.
    pub fn join(self, old: Self) -> Self {
        Self {
            is_continued: self.is_continued || old.is_continued,
            gap: self.gap.or(old.gap),
            scan_gap: self.scan_gap.or(old.scan_gap),
            sample_interval: self.sample_interval.max(old.sample_interval),
            variance: self.variance + old.variance,
            has_more: self.has_more || old.has_more,
        }
    }

    /// How much more than the estimate may have leaked, in 99 cases of 100. A leak of 4.6 intervals
    /// escapes sampling altogether once in a hundred.
    fn margin(&self) -> f64 {
        4.6 * self.sample_interval + 2.33 * self.variance.sqrt()
    }
}

/// `run` is the change from the older one, if there is one.
pub fn verdict(
    run: &Run,
    sight: &Sight,
    symbols: &Symbols,
    arguments: &Arguments,
) -> Result<ExitCode> {
    let Some(option) = arguments.limit() else {
        return Ok(ExitCode::SUCCESS);
    };
    if sight.is_continued {
        bail!("{option} cannot be checked on {PIECE}");
    }
    let (heap, more) = (
        &run.summary.heap,
        if arguments.diff.is_some() {
            " more"
        } else {
            ""
        },
    );
    let leaked = heap.leaked.bytes + run.summary.device.leaked.bytes;
    let lost = heap.lost.bytes + heap.indirect.bytes;
    let mut faults = Vec::new();
    for (bytes, what, limit) in [
        (leaked, "leaked", arguments.max_leaked),
        (lost, "lost", arguments.max_lost),
    ] {
        if let Some(limit) = limit.filter(|&limit| bytes > limit as f64) {
            let (bytes, limit) = (units::count(bytes), units::count(limit as f64));
            faults.push(format!(
                "{bytes}{more} bytes {what}, and --max-{what} allows {limit}"
            ));
        }
    }
    if !faults.is_empty() && arguments.diff.is_none() && run.processes.len() > 1 {
        faults.extend(greatest_processes(run, arguments));
    }
    if arguments.no_new_leaks {
        faults.extend(grown_stacks(run, sight, symbols));
    }
    if !faults.is_empty() {
        faults
            .iter()
            .for_each(|fault| eprintln!("tapmalloc: {fault}"));
        return Ok(ExitCode::FAILURE);
    }

    if let Some(gap) = &sight.gap {
        bail!("{option} cannot be checked{gap}");
    } else if let (Some(_), Some(gap)) = (arguments.max_lost, &sight.scan_gap) {
        bail!("--max-lost cannot be checked{gap}");
    }
    let least = leaked + sight.margin();
    if sight.sample_interval > 0.0 && arguments.no_new_leaks {
        bail!("--no-new-leaks cannot be checked on a sampled trace. Record without --sample");
    } else if arguments
        .max_leaked
        .is_some_and(|limit| least > limit as f64)
    {
        bail!(
            "--max-leaked cannot be checked on this sampled trace: its samples can show no limit under {}. Raise the limit, or record without --sample",
            units::bytes(least)
        );
    }
    Ok(ExitCode::SUCCESS)
}

fn greatest_processes(run: &Run, arguments: &Arguments) -> Vec<String> {
    let bytes = |totals: &ProcessTotals| match arguments.max_leaked {
        Some(_) => totals.leaked.bytes,
        None => totals.lost.bytes + totals.indirect.bytes,
    };
    let mut all: Vec<_> = (run.processes.iter().map(bytes))
        .zip(&run.trace.processes)
        .collect();
    all.sort_by(|left, right| right.0.total_cmp(&left.0));
    let named = all
        .into_iter()
        .take(NAMED)
        .filter(|(bytes, _)| *bytes >= 0.5);
    let line = |(bytes, process): (f64, &Process)| {
        format!(
            "{} of them in {}, whose trace is {}",
            units::count(bytes),
            name(process),
            process.path.display()
        )
    };
    named.map(line).collect()
}

fn grown_stacks(run: &Run, sight: &Sight, symbols: &Symbols) -> Vec<String> {
    // Two samples of the same run differ in nearly every stack.
    let costs = (run.heap.iter().filter(|_| sight.sample_interval == 0.0)).chain(&run.device);
    let mut grown: Vec<_> = costs
        .map(|(&stack, cost)| (cost.leaked.bytes, stack))
        .collect();
    grown.retain(|(bytes, _)| *bytes >= 0.5);
    grown.sort_by(|left, right| right.0.total_cmp(&left.0).then(left.1.cmp(&right.1)));
    let named = grown.iter().take(NAMED).map(|&(bytes, stack)| {
        let place = describe(&symbols.table[symbols.site(stack)]);
        format!("{} more bytes leaked from {place}", units::count(bytes))
    });
    let all = format!(
        "{} leaked more than before, and --no-new-leaks allows none",
        plural(grown.len() as f64, "stack")
    );
    named.chain((!grown.is_empty()).then_some(all)).collect()
}
