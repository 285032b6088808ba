//! Replays one process, or all of them, into equal steps of time.

use anyhow::Result;
use rustc_hash::{FxHashMap, FxHashSet};
use tapmalloc_trace::{Event, Operation};

use super::ledger::{Key, Ledger, Writer};
use super::mappings::Mappings;
use crate::analysis::Amount;
use crate::analysis::blocks::{Blocks, Change, is_device};
use crate::input;
use crate::reader::{Call, Item};
use crate::report::run::Run;

const MOST_STEPS: u64 = 5000;
/// The first class of sizes ends at 2 to this power.
const FIRST_POWER: u32 = 3;

/// The keys' stacks are those of [`Symbols`](crate::symbols::Symbols).
pub struct History {
    /// In nanoseconds, before any ledger joined steps.
    pub step_length: u64,
    /// A key's kind is the power of two that its sizes go up to.
    pub heap: Ledger,
    pub device: Ledger,
    /// A key's kind is 1 if the heap mapped on the stack's behalf.
    pub mapped: Ledger,
    pub resident: Vec<Reading>,
    pub events: u64,
    pub threads: usize,
}

/// The highest RSS that was read in a step.
#[derive(Clone, Copy)]
pub struct Reading {
    pub step: usize,
    pub bytes: u64,
    /// It had not been read for a while before.
    pub after_gap: bool,
}

impl History {
    /// What the process with this index did, or else all.
    pub fn of(run: &mut Run, process: Option<usize>) -> Result<Self> {
        let all = &run.trace.processes;
        let (indices, time) = match process {
            Some(index) => (index..index + 1, all[index].start..all[index].end),
            None => (0..all.len(), 0..run.trace.catalog.run_time),
        };
        let length = time.end.saturating_sub(time.start);
        let step_length = round_up(length.div_ceil(MOST_STEPS));
        let mut replay = Replay {
            stacks: &run.stacks,
            sample_interval: run.trace.header.sample_interval,
            planned: length.div_ceil(step_length).max(1) as usize,
            ..Replay::default()
        };
        let mut step_end = time.start.saturating_add(step_length);
        let visit = |item: &Item| {
            while item.time() >= step_end && replay.step + 1 < replay.planned {
                replay.end_step();
                step_end = step_end.saturating_add(step_length);
            }
            replay.apply(item);
            Ok(())
        };
        input::read(&mut run.trace, |trace| trace.replay_of(indices, visit))?;
        while replay.step < replay.planned {
            replay.end_step();
        }
        Ok(Self {
            step_length,
            heap: replay.heap.finish(),
            device: replay.device.finish(),
            mapped: replay.mapped.finish(),
            resident: replay.resident,
            events: replay.events,
            threads: replay.threads.len(),
        })
    }
}

/// To 1, 2 or 5 times a power of ten, so that the times that people type lie between steps.
fn round_up(length: u64) -> u64 {
    let unit = 10_u64.pow(length.max(1).ilog10());
    let round = [unit, 2 * unit, 5 * unit]
        .into_iter()
        .find(|&it| it >= length);
    round.unwrap_or(10 * unit)
}

#[derive(Default)]
struct Replay<'a> {
    stacks: &'a [u32],
    sample_interval: u64,
    step: usize,
    planned: usize,
    heap_blocks: Blocks,
    device_blocks: Blocks,
    /// By process.
    mappings: FxHashMap<u32, Mappings>,
    heap: Writer,
    device: Writer,
    mapped: Writer,
    resident: Vec<Reading>,
    events: u64,
    thread: Option<u32>,
    threads: FxHashSet<u32>,
}

impl Replay<'_> {
    #[inline(always)]
    fn apply(&mut self, item: &Item) {
        match *item {
            Item::Call(ref call) => self.call(call),
            Item::Resident { total, gap, .. } => self.read(self.step, total, gap),
            Item::Scan { .. } => {}
            Item::Exit {
                process, resident, ..
            } => {
                let (stacks, interval) = (self.stacks, self.sample_interval);
                let (heap, device) = (&mut self.heap, &mut self.device);
                (self.heap_blocks).end(process, |change| book(heap, change, stacks, interval));
                (self.device_blocks).end(process, |change| book(device, change, stacks, 0));
                if let Some(mut mappings) = self.mappings.remove(&process) {
                    mappings.unmap(0, u64::MAX, &mut self.mapped);
                }
                // In this step the fall would be hidden by the higher reading before it.
                self.read(self.step + 1, resident, false);
            }
        }
    }

    #[inline(always)]
    fn call(&mut self, call: &Call) {
        self.events += 1;
        if self.thread.replace(call.thread) != Some(call.thread) {
            self.threads.insert(call.thread);
        }
        let (event, stacks) = (&call.event, self.stacks);
        if let Operation::Map | Operation::Unmap = event.operation {
            let mappings = self.mappings.entry(call.process).or_default();
            let end = event.address.saturating_add(event.size);
            let key = Key {
                stack: stack_of(stacks, event.stack),
                kind: (event.flags & Event::HEAP != 0).into(),
            };
            match event.operation {
                Operation::Map => mappings.map(event.address, end, key, &mut self.mapped),
                _ => mappings.unmap(event.address, end, &mut self.mapped),
            }
        }
        // Device memory is never sampled.
        let (blocks, ledger, interval) = match is_device(call) {
            true => (&mut self.device_blocks, &mut self.device, 0),
            false => (&mut self.heap_blocks, &mut self.heap, self.sample_interval),
        };
        blocks.apply(call, |change| book(ledger, change, stacks, interval));
    }

    fn read(&mut self, step: usize, bytes: u64, after_gap: bool) {
        match self.resident.last_mut() {
            Some(last) if last.step >= step => last.bytes = last.bytes.max(bytes),
            _ => self.resident.push(Reading {
                step,
                bytes,
                after_gap,
            }),
        }
    }

    fn end_step(&mut self) {
        self.step += 1;
        for ledger in [&mut self.heap, &mut self.device, &mut self.mapped] {
            ledger.end_step(self.planned);
        }
    }
}

#[inline(always)]
fn book(ledger: &mut Writer, change: Change, stacks: &[u32], sample_interval: u64) {
    let (Change::Allocated { block, .. } | Change::Freed { block, .. }) = change;
    let key = Key {
        stack: stack_of(stacks, block.stack),
        kind: (u64::BITS - block.size.saturating_sub(1).leading_zeros()).max(FIRST_POWER),
    };
    let amount = Amount::of(&block, sample_interval);
    match change {
        Change::Allocated { .. } => ledger.allocate(key, amount),
        Change::Freed { temporary, .. } => ledger.free(key, amount, temporary),
    }
}

fn stack_of(stacks: &[u32], recorded: u32) -> u32 {
    stacks.get(recorded as usize).copied().unwrap_or(0)
}
