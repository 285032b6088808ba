//! The figures of one run, and their change from another's.

use std::mem;
use std::path::PathBuf;

use anyhow::Result;
use rustc_hash::FxHashMap;

use super::arguments::Arguments;
use super::leaks::Leaks;
use super::suppressions::{Dialect, Suppression, Suppressions};
use crate::analysis::{Amount, Analysis, Cost, TimeRange};
use crate::input::{self, Input};
use crate::reader::Trace;
use crate::symbols::{Build, Symbols};

/// The cost of each stack of [`Symbols`].
pub type Costs = FxHashMap<u32, Cost>;

/// The figures of one trace, or their change from another.
pub struct Summary {
    pub run_time: f64,
    pub events: f64,
    pub allocation_rate: f64,
    pub peak_resident: f64,
    pub heap: Cost,
    pub device: Cost,
    pub suppressed: Amount,
}

/// One process's part in the heap's figures.
pub struct ProcessTotals {
    /// The bytes at its own peak.
    pub peak: f64,
    pub allocated: Amount,
    pub leaked: Amount,
    pub lost: Amount,
    pub indirect: Amount,
    pub is_scanned: bool,
}

/// The traces of one or more processes, added up.
pub struct Run {
    pub trace: Trace,
    /// What the figures are of. In a range, `leaked` is what is live at its end.
    pub range: TimeRange,
    /// For each of the trace's processes.
    pub processes: Vec<ProcessTotals>,
    pub incomplete: bool,
    /// The run has other traces, which were not asked for.
    pub has_relatives: bool,
    /// Some process was scanned, so the figures tell lost blocks from reachable ones.
    pub is_scanned: bool,
    pub peak_time: u64,
    pub summary: Summary,
    pub heap: Costs,
    pub device: Costs,
    pub suppressions: Vec<Suppression>,
    pub notes: Vec<String>,
    /// For each of the catalog's stacks, that of [`Symbols`].
    pub stacks: Vec<u32>,
}

impl Run {
    pub fn read(paths: &[PathBuf], arguments: &Arguments, symbols: &mut Symbols) -> Result<Self> {
        let mut suppressions = Suppressions::load(
            &arguments.suppressions,
            !arguments.no_builtin_suppressions,
            Dialect::Lenient,
        )?;
        let asked = arguments.range.get()?;
        // The page holds the whole run, and opens on the range.
        let range = arguments.html.as_ref().map_or(asked, |_| TimeRange::WHOLE);
        let mut input = Input::open(paths, &arguments.processes)?;
        let mut analysis = input::read(&mut input.trace, |trace| Analysis::of(trace, range))?;
        arguments.range.check(&input.trace)?;
        let stacks = symbols.resolve(&input.trace.catalog);

        if Leaks::need_lost_blocks(
            &analysis,
            &mut suppressions,
            symbols,
            &input.trace.catalog,
            &stacks,
        ) {
            analysis = input::read(&mut input.trace, |trace| {
                Analysis::with_lost_blocks(trace, range)
            })?;
        }
        let leaks = Leaks::sort(
            &mut analysis,
            &mut suppressions,
            symbols,
            &input.trace.catalog,
            &stacks,
        );
        let [(heap, heap_total), (device, device_total)] = leaks.costs;
        let parts = analysis.heap.processes.iter().zip(leaks.of_processes);
        let processes: Vec<_> = (parts.map(|(part, (leaked, [lost, indirect]))| ProcessTotals {
            peak: part.peak_bytes,
            allocated: part.allocated,
            leaked,
            lost,
            indirect,
            is_scanned: part.is_scanned,
        }))
        .collect();
        let mut notes = input.notes();
        notes.extend(super::leaks::notes(
            &input.trace.processes,
            processes.iter().map(|it| it.allocated),
        ));
        let run_time = (input.trace.catalog.run_time.min(range.to) - range.from) as f64;
        Ok(Self {
            range,
            processes,
            has_relatives: input.has_relatives(),
            is_scanned: analysis.heap.processes.iter().any(|part| part.is_scanned),
            incomplete: input.is_incomplete(),
            notes,
            peak_time: analysis.heap.peak_time,
            summary: Summary {
                run_time,
                events: analysis.events as f64,
                allocation_rate: heap_total.allocated.blocks / run_time.max(1.0) * 1e9,
                peak_resident: analysis.peak_resident as f64,
                heap: heap_total,
                device: device_total,
                suppressed: leaks.suppressed,
            },
            trace: input.trace,
            stacks,
            heap,
            device,
            suppressions: suppressions.list,
        })
    }

    /// The start and the end of the range, if the figures are not of the whole run.
    pub fn chosen_range(&self) -> Option<(u64, u64)> {
        let TimeRange { from, to } = self.range;
        (self.range != TimeRange::WHOLE).then(|| (from, to.min(self.trace.catalog.run_time)))
    }

    /// Gives the same code the same stacks in both runs, though its lines may have moved.
    pub fn match_with(&mut self, old: &mut Self, symbols: &mut Symbols) {
        let matched = symbols.match_builds(old.build(), self.build());
        for run in [self, old] {
            for stack in &mut run.stacks {
                *stack = matched[*stack as usize];
            }
            for costs in [&mut run.heap, &mut run.device] {
                for (stack, cost) in mem::take(costs) {
                    *costs.entry(matched[stack as usize]).or_default() += cost;
                }
            }
        }
    }

    fn build(&self) -> Build<'_> {
        let bytes = |stack| {
            let costs = [&self.heap, &self.device].map(|costs| costs.get(stack));
            costs
                .into_iter()
                .flatten()
                .map(|cost| cost.allocated.bytes)
                .sum()
        };
        Build {
            catalog: &self.trace.catalog,
            stacks: self
                .stacks
                .iter()
                .map(|stack| (*stack, bytes(stack)))
                .collect(),
        }
    }

    /// `old` has been matched with this run.
    pub fn subtract(&mut self, old: Self) {
        for (costs, old) in [(&mut self.heap, old.heap), (&mut self.device, old.device)] {
            for (stack, cost) in old {
                *costs.entry(stack).or_default() += -cost;
            }
        }
        for (entry, old) in self.suppressions.iter_mut().zip(old.suppressions) {
            entry.hidden += -old.hidden;
        }
        self.incomplete |= old.incomplete;
        self.is_scanned &= old.is_scanned;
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
