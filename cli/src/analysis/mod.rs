//! Adds up a trace, or a range of its time, by stack, in one pass.

pub mod blocks;
pub mod buffers;
mod cost;
mod live;
mod lost;
mod profile;
mod range;

use anyhow::Result;

use self::blocks::{Blocks, is_device};
pub use self::cost::{Amount, Cost, Measure};
pub use self::lost::{LostBlock, LostBlocks};
pub use self::profile::Profile;
pub use self::range::TimeRange;
use crate::reader::{Item, Trace};

pub struct Analysis {
    pub heap: Profile,
    /// Device memory is never sampled.
    pub device: Profile,
    /// The number of events of all kinds.
    pub events: u64,
    /// The greatest resident set that is known, of all processes together. 0 if none was read.
    pub peak_resident: u64,
}

impl Analysis {
    pub fn of(trace: &mut Trace, range: TimeRange) -> Result<Self> {
        Self::read(trace, range, None)
    }

    /// The same, with each lost block and the pointers among them.
    pub fn with_lost_blocks(trace: &mut Trace, range: TimeRange) -> Result<Self> {
        Self::read(trace, range, Some(LostBlocks::default()))
    }

    fn read(trace: &mut Trace, range: TimeRange, graph: Option<LostBlocks>) -> Result<Self> {
        let processes = trace.processes.len();
        let mut heap = Profile::new(trace.header.sample_interval, processes);
        heap.processes
            .iter_mut()
            .for_each(|part| part.graph = graph.clone());
        let mut device = Profile::new(0, processes);
        let (mut heap_blocks, mut device_blocks) = (Blocks::default(), Blocks::default());
        let (mut events, mut peak_resident, mut has_begun) = (0, 0, false);
        // The time of each process's last reading, and the kernel's peak by then.
        let mut readings: Vec<_> = trace.processes.iter().map(|it| (it.start, 0)).collect();
        trace.replay(|item| {
            if !has_begun && item.time() >= range.from {
                heap.begin_at(range.from);
                device.begin_at(range.from);
                (events, peak_resident, has_begun) = (0, 0, true);
            }
            match *item {
                _ if item.time() > range.to => {}
                Item::Call(ref call) => {
                    events += 1;
                    let (blocks, profile) = match is_device(call) {
                        true => (&mut device_blocks, &mut device),
                        false => (&mut heap_blocks, &mut heap),
                    };
                    blocks.apply(call, |change| profile.book(change, call));
                }
                Item::Resident {
                    time,
                    process,
                    peak,
                    total,
                    ..
                } => {
                    let (last_time, last_peak) = &mut readings[process as usize];
                    if peak > *last_peak && *last_time >= range.from {
                        peak_resident = peak_resident.max(peak);
                    }
                    peak_resident = peak_resident.max(total);
                    (*last_time, *last_peak) = (time, peak);
                }
                Item::Scan { process, part, .. } if range == TimeRange::WHOLE => {
                    heap.processes[process as usize]
                        .note_scan(part, |address| heap_blocks.get(process, address));
                }
                Item::Scan { .. } => {}
                Item::Exit { process, .. } => {
                    let leaks = range == TimeRange::WHOLE;
                    heap.end(&mut heap_blocks, process, leaks);
                    device.end(&mut device_blocks, process, leaks);
                }
            }
            Ok(())
        })?;
        heap.finish(heap_blocks);
        device.finish(device_blocks);
        Ok(Self {
            heap,
            device,
            events,
            peak_resident,
        })
    }
}
