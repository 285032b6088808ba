//! Follows which pages are mapped, and who maps them.
//!
//! The ranges never overlap. Pages from before the trace are not among them, so unmapping those
//! changes nothing.

use std::collections::BTreeMap;

use serde_json::{Value, json};
use tapmalloc_trace::{Event, Operation};

use super::sites::Sites;
use crate::units::whole;

/// How many call sites the page lists.
const MAPPERS: usize = 12;

#[derive(Clone, Copy)]
struct Range {
    end: u64,
    of_heap: bool,
}

#[derive(Default)]
pub struct Mappings {
    /// By start.
    ranges: BTreeMap<u64, Range>,
    pub heap_bytes: u64,
    pub program_bytes: u64,
    /// Calls and bytes, by call site and whether the heap mapped on its behalf.
    mappers: BTreeMap<(usize, bool), (u64, f64)>,
}

impl Mappings {
    /// Returns whether the event maps or unmaps.
    #[inline(always)]
    pub fn apply(&mut self, event: &Event, sites: &Sites) -> bool {
        let end = event.address.saturating_add(event.size);
        match event.operation {
            Operation::Unmap => self.remove(event.address, end),
            Operation::Map => {
                let of_heap = event.flags & Event::HEAP != 0;
                self.remove(event.address, end);
                self.insert(event.address, Range { end, of_heap });
                let mapper = self.mappers.entry((sites.of(event.stack), of_heap));
                let (calls, bytes) = mapper.or_default();
                (*calls, *bytes) = (*calls + 1, *bytes + event.size as f64);
            }
            _ => return false,
        }
        true
    }

    fn insert(&mut self, start: u64, range: Range) {
        if start < range.end {
            *self.bytes_of(range) += range.end - start;
            self.ranges.insert(start, range);
        }
    }

    fn remove(&mut self, start: u64, end: u64) {
        while start < end
            && let Some((&first, &range)) = self.ranges.range(..end).next_back()
            && range.end > start
        {
            self.ranges.remove(&first);
            *self.bytes_of(range) -= range.end - first;
            let before = Range {
                end: start,
                ..range
            };
            self.insert(first, before);
            self.insert(end, range);
        }
    }

    fn bytes_of(&mut self, range: Range) -> &mut u64 {
        match range.of_heap {
            true => &mut self.heap_bytes,
            false => &mut self.program_bytes,
        }
    }

    pub fn to_json(&self, name: &mut impl FnMut(usize) -> u32) -> Value {
        let mut mappers: Vec<_> = self.mappers.iter().collect();
        mappers.sort_by(|(_, left), (_, right)| right.1.total_cmp(&left.1));
        let rows = (mappers.into_iter().take(MAPPERS)).map(|(&(site, heap), &(calls, bytes))| {
            json!({"symbol": name(site), "heap": heap, "calls": calls, "bytes": whole(bytes)})
        });
        rows.collect()
    }
}
