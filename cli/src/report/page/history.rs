//! Replays a trace into equal steps of time.
//!
//! A step holds the highest value that a level had during it, so no spike is lost between steps.

use anyhow::Result;
use serde_json::{Value, json};

use super::layers::Layers;
use super::mappings::Mappings;
use super::sites::{Names, Sites};
use super::sizes::Sizes;
use crate::analysis::Amount;
use crate::analysis::blocks::{Blocks, Change, is_device};
use crate::reader::{Call, Item, Trace};
use crate::units::whole;

const STEPS: u64 = 4096;

/// A quantity that rises and falls.
#[derive(Default)]
struct Level {
    now: f64,
    highest: f64,
    steps: Vec<i64>,
}

impl Level {
    fn set(&mut self, value: f64) {
        (self.now, self.highest) = (value, self.highest.max(value));
    }

    fn end_step(&mut self) {
        self.steps.push(whole(self.highest));
        self.highest = self.now;
    }
}

pub struct History {
    step_length: u64,
    heap: Layers,
    sizes: Sizes,
    mappings: Mappings,
    resident: Level,
    device: Level,
    heap_mapped: Level,
    program_mapped: Level,
    /// These two only rise: they count from the start.
    calls: Level,
    temporary: Level,
}

impl History {
    /// What happened up to `run_time`.
    pub fn of(trace: &mut Trace, sites: &Sites, run_time: u64) -> Result<Self> {
        let mut history = Self {
            step_length: run_time / STEPS + 1,
            heap: Layers::new(sites.count()),
            sizes: Sizes::default(),
            mappings: Mappings::default(),
            resident: Level::default(),
            device: Level::default(),
            heap_mapped: Level::default(),
            program_mapped: Level::default(),
            calls: Level::default(),
            temporary: Level::default(),
        };
        let sample_interval = trace.header.sample_interval;
        let (mut heap, mut device) = (Blocks::default(), Blocks::default());
        let mut step_end = history.step_length;
        trace.replay(|item| {
            if item.time() > run_time {
                return Ok(());
            }
            while item.time() > step_end {
                history.end_step();
                step_end = step_end.saturating_add(history.step_length);
            }
            if let Item::Resident { total, .. }
            | Item::Exit {
                resident: total, ..
            } = *item
            {
                history.resident.set(total as f64);
            }
            if let Item::Exit { process, .. } = *item {
                device.end(process, |change| history.book_device(change));
                heap.end(process, |change| {
                    history.book(change, sites, sample_interval)
                });
            }
            let Item::Call(call) = item else {
                return Ok(());
            };
            if is_device(call) {
                device.apply(call, |change| history.book_device(change));
            } else {
                heap.apply(call, |change| history.book(change, sites, sample_interval));
                history.book_mapping(call, sites);
            }
            Ok(())
        })?;
        history.end_step();
        Ok(history)
    }

    #[inline(always)]
    fn book(&mut self, change: Change, sites: &Sites, sample_interval: u64) {
        let (Change::Allocated { block, .. } | Change::Freed { block, .. }) = change;
        let (amount, site) = (Amount::of(&block, sample_interval), sites.of(block.stack));
        if let Change::Freed { temporary, .. } = change {
            self.heap.add(site, -amount.bytes);
            if temporary {
                self.temporary.set(self.temporary.now + amount.blocks);
                self.sizes.add_temporary(block.size, amount);
            }
        } else {
            self.heap.add(site, amount.bytes);
            self.calls.set(self.calls.now + amount.blocks);
            self.sizes.add(block.size, site, amount);
        }
    }

    fn book_device(&mut self, change: Change) {
        self.device.set(match change {
            Change::Allocated { block, .. } => self.device.now + block.size as f64,
            Change::Freed { block, .. } => self.device.now - block.size as f64,
        });
    }

    #[inline(always)]
    fn book_mapping(&mut self, call: &Call, sites: &Sites) {
        if self.mappings.apply(&call.event, sites) {
            self.heap_mapped.set(self.mappings.heap_bytes as f64);
            self.program_mapped.set(self.mappings.program_bytes as f64);
        }
    }

    fn end_step(&mut self) {
        self.heap.end_step();
        for level in [
            &mut self.resident,
            &mut self.device,
            &mut self.heap_mapped,
            &mut self.program_mapped,
            &mut self.calls,
            &mut self.temporary,
        ] {
            level.end_step();
        }
    }

    pub fn into_json(self, sites: &Sites, names: &mut Names<'_>) -> Value {
        let mut name = |site| names.number(sites.symbol(site));
        json!({
            "timeline": {
                "step": self.step_length,
                "heap": self.heap.totals,
                "layers": self.heap.to_json(&mut name),
                "resident": self.resident.steps,
                "device": self.device.steps,
                "heapMapped": self.heap_mapped.steps,
                "programMapped": self.program_mapped.steps,
                "calls": self.calls.steps,
                "temporary": self.temporary.steps,
            },
            "sizes": self.sizes.to_json(&mut name),
            "mappers": self.mappings.to_json(&mut name),
        })
    }
}
