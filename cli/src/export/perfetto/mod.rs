//! A Perfetto timeline: counters for the heap, device memory and RSS, and a track for each thread.
//!
//! A slice for each of millions of calls would not open, so time is cut into steps. In each step a
//! counter keeps its greatest and its last value, and a thread gets one slice with its totals.

mod messages;
mod packets;

use std::collections::BTreeMap;
use std::io::{self, Write};
use std::mem;

use anyhow::Result;
use tapmalloc_trace::Operation;

use self::messages::Annotation;
use self::packets::{DEVICE_TRACK, HEAP_TRACK, Packets, RESIDENT_TRACK, number};
use crate::analysis::blocks::{Blocks, Change, is_device};
use crate::analysis::{Amount, TimeRange};
use crate::reader::{Call, Item, Trace};

/// A step is this share of the time so far, so that the output grows with the logarithm of it.
const STEPS: u64 = 2000;
const SHORTEST_STEP: u64 = 10_000;

pub fn write(trace: &mut Trace, range: TimeRange, output: &mut dyn Write) -> Result<()> {
    let header = trace.header;
    let mut timeline = Timeline {
        packets: Packets::new(output, &header)?,
        gauges: [
            Gauge::new(HEAP_TRACK, header.sample_interval),
            Gauge::new(DEVICE_TRACK, 0),
        ],
        bursts: BTreeMap::new(),
        start: range.from,
        step_end: 0,
        resident_time: range.from,
    };
    let mut has_begun = range.from == 0;
    trace.replay(|item| {
        if !has_begun && item.time() >= range.from {
            timeline.begin();
            has_begun = true;
        }
        match item {
            _ if range.contains(item.time()) => timeline.add(item)?,
            Item::Call(call) if !has_begun => timeline.count(call),
            _ => {}
        }
        Ok(())
    })?;
    timeline.end_step()?;
    Ok(timeline.packets.name_tracks(&trace.catalog)?)
}

/// The live bytes of the heap or of devices, with the times and values to show for this step.
struct Gauge {
    track: u64,
    sample_interval: u64,
    blocks: Blocks,
    live: f64,
    greatest_and_last: Option<[(u64, f64); 2]>,
}

impl Gauge {
    fn new(track: u64, sample_interval: u64) -> Self {
        Self {
            track,
            sample_interval,
            blocks: Blocks::default(),
            live: 0.0,
            greatest_and_last: None,
        }
    }
}

/// What a thread did with blocks in this step.
#[derive(Default)]
struct Burst {
    start: u64,
    end: u64,
    allocated: Amount,
    freed: Amount,
}

struct Timeline<'a> {
    packets: Packets<'a>,
    gauges: [Gauge; 2],
    bursts: BTreeMap<u32, Burst>,
    /// The start of the range.
    start: u64,
    step_end: u64,
    /// When the resident set was last read.
    resident_time: u64,
}

impl Timeline<'_> {
    /// Forgets what came before the range, but for what is live.
    fn begin(&mut self) {
        self.bursts.clear();
        for gauge in &mut self.gauges {
            let now = (self.start, gauge.live);
            gauge.greatest_and_last = gauge.greatest_and_last.map(|_| [now; 2]);
        }
    }

    /// A counter is drawn flat up to its next value, so a slice says where that is not known.
    fn resident(&mut self, time: u64, bytes: u64, gap: bool) -> io::Result<()> {
        let last = mem::replace(&mut self.resident_time, time);
        if gap && last < time {
            self.packets.resident_gap(last, time)?;
        }
        self.packets.counter(RESIDENT_TRACK, time, bytes as f64)
    }

    fn add(&mut self, item: &Item) -> io::Result<()> {
        if item.time() > self.step_end {
            self.end_step()?;
            self.step_end = item
                .time()
                .saturating_add(((item.time() - self.start) / STEPS).max(SHORTEST_STEP));
        }
        let call = match *item {
            Item::Resident {
                time, bytes, gap, ..
            } => return self.resident(time, bytes, gap),
            Item::Exit { .. } | Item::Scan { .. } => return Ok(()),
            Item::Call(ref call) => call,
        };
        let name = match call.event.operation {
            Operation::Map => "map",
            Operation::Unmap => "unmap",
            Operation::Discard => "discard",
            Operation::DeviceAlloc => "device alloc",
            Operation::DeviceFree => "device free",
            _ => "",
        };
        if !name.is_empty() {
            let address = Annotation {
                name: "address".into(),
                pointer_value: Some(call.event.address),
                uint_value: None,
            };
            let annotations = vec![address, number("bytes", call.event.size as f64)];
            self.packets
                .mark(call.thread, call.end, messages::INSTANT, name, annotations)?;
        }
        self.count(call);
        Ok(())
    }

    fn count(&mut self, call: &Call) {
        let gauge = &mut self.gauges[usize::from(is_device(call))];
        gauge.blocks.apply(call, |change| {
            let (Change::Allocated { block, .. } | Change::Freed { block, .. }) = change;
            let amount = Amount::of(&block, gauge.sample_interval);
            let allocated = matches!(change, Change::Allocated { .. });
            gauge.live += if allocated {
                amount.bytes
            } else {
                -amount.bytes
            };
            let now = (call.end, gauge.live);
            let greatest = gauge.greatest_and_last.map(|[greatest, _]| greatest);
            gauge.greatest_and_last =
                Some([greatest.filter(|old| old.1 >= now.1).unwrap_or(now), now]);
            if !is_device(call) {
                let burst = self.bursts.entry(call.thread);
                let burst = burst.or_insert(Burst {
                    start: call.start,
                    ..Burst::default()
                });
                burst.end = call.end;
                *(if allocated {
                    &mut burst.allocated
                } else {
                    &mut burst.freed
                }) += amount;
            }
        });
    }

    fn end_step(&mut self) -> io::Result<()> {
        for gauge in &mut self.gauges {
            if let Some([greatest, last]) = gauge.greatest_and_last.take() {
                for (time, bytes) in (greatest != last)
                    .then_some(greatest)
                    .into_iter()
                    .chain([last])
                {
                    self.packets.counter(gauge.track, time, bytes)?;
                }
            }
        }
        for (thread, burst) in mem::take(&mut self.bursts) {
            let annotations = vec![
                number("allocations", burst.allocated.blocks),
                number("allocated_bytes", burst.allocated.bytes),
                number("frees", burst.freed.blocks),
                number("freed_bytes", burst.freed.bytes),
            ];
            let name = if burst.allocated.bytes >= burst.freed.bytes {
                "allocating"
            } else {
                "freeing"
            };
            self.packets.mark(
                thread,
                burst.start,
                messages::SLICE_BEGIN,
                name,
                annotations,
            )?;
            self.packets
                .mark(thread, burst.end, messages::SLICE_END, "", Vec::new())?;
        }
        Ok(())
    }
}
