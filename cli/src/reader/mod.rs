//! Reads the files of one or more processes as one stream of [`Item`]s in time order.
//!
//! The files are untrusted. Memory follows the distinct stacks and one chunk for each lane of each
//! process that is running, and no allocation is larger than the bytes that back it.

mod catalog;
mod file;
mod item;
mod lane;
pub mod lineage;
mod piece;
mod process;

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::ops::Range;

use anyhow::{Context, Result, bail};
use tapmalloc_trace::FileHeader;

pub use self::catalog::{Catalog, Mark, ModuleFile};
pub use self::item::{Call, Item, ScanPart};
use self::lane::Lane;
pub use self::process::Process;

/// A busy program's resident set is read every 10 ms. After this long without, it is not known.
const RESIDENT_GAP: u64 = 25_000_000;

/// Processes on one clock, which counts nanoseconds from the start of the first.
pub struct Trace {
    /// The first process's. They all have its `sample_interval`.
    pub header: FileHeader,
    /// In order of their start.
    pub processes: Vec<Process>,
    /// The index of the one that the trace is named after, which is the root of a tree.
    head: usize,
    /// What has been read so far, other than items.
    pub catalog: Catalog,
    /// Hears how many bytes of records were just read.
    pub progress: Box<dyn Fn(u64)>,
}

/// Where a replay stands in one process.
#[derive(Default)]
struct Reading {
    /// Each lane, with its next item.
    lanes: Vec<(Lane, Option<Item>)>,
    unfinished: usize,
    resident: u64,
    resident_time: u64,
}

impl Trace {
    pub fn new(mut processes: Vec<Process>) -> Result<Self> {
        // The monotonic clocks of two machines have nothing in common.
        processes.sort_by_key(|process| process.header.unix_start);
        let first = processes.first().context("there is no trace to read")?;
        let header = first.header;
        let differs = |other: &&Process| other.header.sample_interval != header.sample_interval;
        if let Some(other) = processes.iter().find(differs) {
            bail!(
                "{} and {} were recorded with different --sample intervals. Report on each alone",
                first.path.display(),
                other.path.display()
            );
        }
        for process in &mut processes {
            process.start = process.header.unix_start - header.unix_start;
        }
        Ok(Self {
            header,
            head: lineage::head(&processes),
            processes,
            catalog: Catalog::default(),
            progress: Box::new(|_| ()),
        })
    }

    /// The process that the trace is named after.
    pub fn head(&self) -> &Process {
        &self.processes[self.head]
    }

    /// The bytes of records, which is what `progress` adds up to.
    pub fn record_bytes(&self) -> u64 {
        self.processes.iter().map(Process::record_bytes).sum()
    }

    /// Passes each item to `visit`. Another call passes the same, even if the files have grown.
    pub fn replay(&mut self, visit: impl FnMut(&Item) -> Result<()>) -> Result<()> {
        self.replay_of(0..self.processes.len(), visit)
    }

    /// As [`Self::replay`], for some of the processes.
    pub fn replay_of(
        &mut self,
        processes: Range<usize>,
        mut visit: impl FnMut(&Item) -> Result<()>,
    ) -> Result<()> {
        let mut readings: Vec<_> = self.processes.iter().map(|_| Reading::default()).collect();
        // The time of each lane's next item. A piece that has not started has no lane yet.
        self.processes[processes.clone()]
            .iter_mut()
            .for_each(Process::rewind);
        let mut waiting: BinaryHeap<_> = processes
            .map(|index| Reverse((self.processes[index].start, index, None)))
            .collect();
        let mut resident = 0_u64;
        while let Some(Reverse((time, index, lane))) = waiting.pop() {
            let (process, reading) = (&mut self.processes[index], &mut readings[index]);
            let mut next = |process: &mut Process, lane: &mut Lane| {
                let item = process.next(lane, &mut self.catalog, &*self.progress);
                item.with_context(|| process.current_path().display().to_string())
            };
            let Some(number) = lane else {
                reading.lanes.clear();
                for mut lane in process.lanes(index).collect::<Vec<_>>() {
                    if let Some(item) = next(process, &mut lane)? {
                        waiting.push(Reverse((item.time(), index, Some(reading.lanes.len()))));
                        reading.lanes.push((lane, Some(item)));
                    }
                }
                reading.unfinished = reading.lanes.len();
                if time == process.start {
                    reading.resident_time = time;
                }
                if reading.unfinished == 0
                    && let Some(start) = process.advance()
                {
                    waiting.push(Reverse((start, index, None)));
                } else if reading.unfinished == 0 && !waiting.is_empty() {
                    process.close();
                }
                continue;
            };
            let limit = waiting.peek().map_or(u64::MAX, |Reverse((time, ..))| *time);
            let (lane, head) = &mut reading.lanes[number];
            while let Some(item) = head.as_mut().filter(|item| item.time() <= limit) {
                if let Item::Resident {
                    time,
                    bytes,
                    total,
                    gap,
                    ..
                } = item
                {
                    resident = resident.wrapping_sub(reading.resident).wrapping_add(*bytes);
                    *total = resident;
                    *gap = time.saturating_sub(reading.resident_time) >= RESIDENT_GAP;
                    (reading.resident, reading.resident_time) = (*bytes, *time);
                }
                process.end = item.time();
                visit(item)?;
                *head = next(process, lane)?;
            }
            if let Some(item) = head {
                waiting.push(Reverse((item.time(), index, Some(number))));
                continue;
            }
            reading.unfinished -= 1;
            if reading.unfinished == 0
                && let Some(start) = process.advance()
            {
                waiting.push(Reverse((start, index, None)));
            } else if reading.unfinished == 0 && !waiting.is_empty() {
                resident = resident.wrapping_sub(reading.resident);
                *reading = Reading::default();
                process.close();
                visit(&Item::Exit {
                    time: process.end,
                    process: index as u32,
                    resident,
                })?;
            }
        }
        self.catalog.run_time = self.processes.iter().fold(0, |end, it| it.end.max(end));
        self.catalog.unix_end = self.header.unix_start.checked_add(self.catalog.run_time);
        self.catalog.command = self.head().facts.command.clone();
        Ok(())
    }
}
