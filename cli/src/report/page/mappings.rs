//! Follows which pages of a process are mapped, and who mapped them.
//!
//! The ranges never overlap. Pages from before the trace are not among them, so unmapping those
//! changes nothing.

use std::collections::BTreeMap;

use super::ledger::{Key, Writer};
use crate::analysis::Amount;

#[derive(Default)]
pub struct Mappings {
    /// The end of each range and who mapped it, by its start.
    ranges: BTreeMap<u64, (u64, Key)>,
}

impl Mappings {
    pub fn map(&mut self, start: u64, end: u64, key: Key, ledger: &mut Writer) {
        self.unmap(start, end, ledger);
        self.insert(start, end, key);
        ledger.allocate(key, one_of(end - start));
    }

    pub fn unmap(&mut self, start: u64, end: u64, ledger: &mut Writer) {
        while start < end
            && let Some((&first, &(last, key))) = self.ranges.range(..end).next_back()
            && last > start
        {
            self.ranges.remove(&first);
            ledger.free(key, one_of(last.min(end) - first.max(start)), false);
            self.insert(first, start, key);
            self.insert(end, last, key);
        }
    }

    fn insert(&mut self, start: u64, end: u64, key: Key) {
        if start < end {
            self.ranges.insert(start, (end, key));
        }
    }
}

fn one_of(bytes: u64) -> Amount {
    Amount {
        bytes: bytes as f64,
        blocks: 1.0,
    }
}
