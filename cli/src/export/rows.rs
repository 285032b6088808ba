//! Flattens a trace into the rows that CSV and JSON share.
//!
//! Rows come in the order of their end. A resize is a free and an allocation, so the rows of one
//! block address alternate.

use std::io;

use anyhow::Result;
use tapmalloc_trace::{Event, Operation};

use crate::analysis::TimeRange;
use crate::analysis::blocks::{Blocks, Change, is_device};
use crate::reader::{Call, Item, Trace};
use crate::table::Table;

pub const KINDS: [&str; 3] = ["HEAP", "MAPPING", "DEVICE"];

/// JSON holds these numbers, so add only at the end.
#[derive(Clone, Copy)]
pub enum Action {
    HeapAlloc,
    HeapFree,
    ResizeAlloc,
    ResizeFree,
    Map,
    Unmap,
    Discard,
    DeviceAlloc,
    DeviceFree,
}

/// The name and the kind of each [`Action`].
pub const OPERATIONS: [(&str, usize); 9] = [
    ("HEAP_ALLOC", 0),
    ("HEAP_FREE", 0),
    ("HEAP_RESIZE_ALLOC", 0),
    ("HEAP_RESIZE_FREE", 0),
    ("MAPPING_MAP", 1),
    ("MAPPING_UNMAP", 1),
    ("MAPPING_DISCARD", 1),
    ("DEVICE_ALLOC", 2),
    ("DEVICE_FREE", 2),
];

pub struct Row {
    pub action: Action,
    pub agent: u32,
    pub queue: u32,
    pub thread: u32,
    pub size: u64,
    pub flags: u32,
    /// Nanoseconds of `CLOCK_MONOTONIC`.
    pub start: u64,
    pub end: u64,
    pub address: u64,
}

/// Passes on each row that ends in `range`. Returns the agents, as memory type and device; agent 0 is the host.
pub fn for_each(
    trace: &mut Trace,
    range: TimeRange,
    mut visit: impl FnMut(&Row) -> io::Result<()>,
) -> Result<Table<(u32, u32)>> {
    let origin = trace.header.monotonic_start;
    let mut agents = Table::default();
    let mut blocks = [Blocks::default(), Blocks::default()];
    trace.replay(|item| {
        let Item::Call(call @ Call { event, .. }) = item else {
            return Ok(());
        };
        let mut visit = |row: &Row| match range.contains(call.end) {
            true => visit(row),
            false => Ok(()),
        };
        let row = |action, address, size, queue| Row {
            action,
            agent: 0,
            queue,
            thread: call.thread,
            size,
            flags: event.flags & (Event::ZEROED | Event::HEAP),
            start: origin.saturating_add(call.start),
            end: origin.saturating_add(call.end),
            address,
        };
        let mut mapping = |action| Ok(visit(&row(action, event.address, event.size, event.queue))?);
        let (allocation, free) = match event.operation {
            Operation::Map => return mapping(Action::Map),
            Operation::Unmap => return mapping(Action::Unmap),
            Operation::Discard => return mapping(Action::Discard),
            Operation::Realloc => (Action::ResizeAlloc, Action::ResizeFree),
            _ if is_device(call) => (Action::DeviceAlloc, Action::DeviceFree),
            _ => (Action::HeapAlloc, Action::HeapFree),
        };
        let agent = if is_device(call) {
            agents.number((event.memory_type, event.device))
        } else {
            0
        };
        let mut result = Ok(());
        blocks[usize::from(is_device(call))].apply(call, |change| {
            let row = match change {
                Change::Allocated { address, block } => {
                    row(allocation, address, block.size, block.queue)
                }
                Change::Freed { address, block, .. } => row(free, address, 0, block.queue),
            };
            if result.is_ok() {
                result = visit(&Row { agent, ..row });
            }
        });
        Ok(result?)
    })?;
    Ok(agents)
}
