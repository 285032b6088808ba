//! Keeps the live blocks, and turns calls into allocations and frees that pair up.
//!
//! For each address of a process the changes alternate, starting with an allocation, whatever the trace holds.

use std::mem;

use rustc_hash::FxHashMap;
use tapmalloc_trace::{Event, Operation};

pub use super::live::Block;
use super::live::Live;
use crate::reader::Call;

#[derive(Clone, Copy, Debug)]
pub enum Change {
    Allocated {
        address: u64,
        block: Block,
    },
    /// `temporary` if this was the first thing that the thread did after allocating the block.
    Freed {
        address: u64,
        block: Block,
        temporary: bool,
    },
}

/// The blocks of the heap, or those of all devices.
#[derive(Default)]
pub struct Blocks {
    processes: Vec<OfProcess>,
}

#[derive(Default)]
struct OfProcess {
    live: Live,
    /// What the current thread allocated in its last call, and what the others did in theirs.
    thread: u32,
    latest: Option<u64>,
    others_latest: FxHashMap<u32, u64>,
}

/// Whether `call` is for the [`Blocks`] of devices rather than those of the heap.
pub fn is_device(call: &Call) -> bool {
    matches!(
        call.event.operation,
        Operation::DeviceAlloc | Operation::DeviceFree
    )
}

impl Blocks {
    /// Passes on what `call` changed. Freeing a block from before the trace changes nothing.
    #[inline(always)]
    pub fn apply(&mut self, call: &Call, changed: impl FnMut(Change)) {
        let index = call.process as usize;
        if index >= self.processes.len() {
            self.processes.resize_with(index + 1, OfProcess::default);
        }
        self.processes[index].apply(call, changed);
    }

    /// The live block of the heap at `address`.
    pub fn get(&self, process: u32, address: u64) -> Option<Block> {
        self.processes.get(process as usize)?.live.get((0, address))
    }

    /// Frees all that `process` holds.
    pub fn end(&mut self, process: u32, mut changed: impl FnMut(Change)) {
        let ended = self.processes.get_mut(process as usize).map(mem::take);
        for (address, block) in ended.unwrap_or_default().live.into_blocks() {
            changed(Change::Freed {
                address,
                block,
                temporary: false,
            });
        }
    }
}

impl OfProcess {
    #[inline(always)]
    fn apply(&mut self, call: &Call, mut changed: impl FnMut(Change)) {
        let event = &call.event;
        let (freed, allocated) = match event.operation {
            Operation::Alloc | Operation::DeviceAlloc => (None, Some(event.address)),
            Operation::Free | Operation::DeviceFree => (Some(event.address), None),
            Operation::Realloc => (Some(event.old_address), Some(event.address)),
            _ => return,
        };
        if call.thread != self.thread {
            self.others_latest
                .extend(self.latest.map(|address| (self.thread, address)));
            (self.thread, self.latest) = (call.thread, self.others_latest.remove(&call.thread));
        }
        if let Some(address) = freed
            && let Some(block) = self.live.remove((event.memory_type, address))
        {
            let temporary = self.latest == freed && event.flags & Event::AFTER_GAP == 0;
            changed(Change::Freed {
                address,
                block,
                temporary,
            });
        }
        if let Some(address) = allocated {
            let block = Block {
                size: event.size,
                stack: event.stack,
                queue: event.queue,
            };
            // The free of the last block here was in a part of the file that is lost.
            if let Some(block) = self.live.insert((event.memory_type, address), block) {
                changed(Change::Freed {
                    address,
                    block,
                    temporary: false,
                });
            }
            changed(Change::Allocated { address, block });
        }
        self.latest = allocated;
    }
}

/// How many blocks of `size` bytes one recorded block stands for.
///
/// Sample points fall on the allocated bytes as a Poisson process, so a block is recorded with
/// probability `1 - exp(-size / interval)`. Weighting by the inverse makes every sum unbiased.
#[inline(always)]
pub fn weight(size: u64, sample_interval: u64) -> f64 {
    match sample_interval {
        0 => 1.0,
        interval => tapmalloc_trace::sampling::weight(size, interval),
    }
}
