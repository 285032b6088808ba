//! The figures of one trace, and their change from another's.

use std::path::Path;

use anyhow::Result;
use rustc_hash::FxHashMap;
use tapmalloc_trace::FileHeader;

use super::arguments::Arguments;
use super::suppressions::{Suppression, Suppressions};
use crate::analysis::{Amount, Analysis, Cost, Profile};
use crate::input;
use crate::reader::Catalog;
use crate::symbols::Symbols;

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

/// One trace, added up.
pub struct Run {
    pub header: FileHeader,
    pub command: Vec<String>,
    pub incomplete: bool,
    pub peak_time: u64,
    pub summary: Summary,
    pub heap: Costs,
    pub device: Costs,
    pub suppressions: Vec<Suppression>,
    pub notes: Vec<String>,
    pub catalog: Catalog,
    /// For each of the catalog's stacks, that of [`Symbols`].
    pub stacks: Vec<u32>,
}

impl Run {
    pub fn read(path: &Path, arguments: &Arguments, symbols: &mut Symbols) -> Result<Self> {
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
