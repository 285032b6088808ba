//! Enters device memory in the table and raises its events, for the program or a vendor's library.
//!
//! Invariant: an allocation is in the table from before its `MEM_TYPE_ALLOC` until after the
//! release that its `MEM_TYPE_FREE` announced, so a handler can ask about either.
//!
//! It stands on `hub`, which holds the process's one table. All of its state starts as zeros, and
//! none of its constants holds a pointer, so a process that does not use it pays nothing at load.
//!
//! Each file uses only those before it: this one, `functions`, `hooks`, `query`, `wrap`, `vendor`,
//! `late_loads`.

#![allow(unsafe_code)]

mod functions;
mod hooks;
pub(crate) mod late_loads;
mod query;
pub(crate) mod vendor;
mod wrap;

use core::iter;
use core::ops::Range;
use core::ptr::{self, NonNull};

use crate::devices::Devices;
use crate::devices::table::Record;
use crate::event::{Event, Flags, Kind};
use crate::hub;
use crate::os::memory;

pub(crate) fn shared() -> &'static Devices {
    hub::get().devices
}

impl Record {
    fn event(&self, kind: Kind) -> Event {
        let address = ptr::with_exposed_provenance_mut(self.start);
        Event {
            memory_type: self.memory_type,
            device: self.device,
            ..Event::new(kind, address, self.end - self.start)
        }
    }
}

/// Enters an allocation and announces it. False, with neither done, if the table cannot grow.
pub(crate) fn allocated(record: Record) -> bool {
    let is_entered = shared().table.insert(record, map_quietly);
    if is_entered {
        hub::send(&record.event(Kind::MEM_TYPE_ALLOC));
    }
    is_entered
}

/// No event is raised, since a handler could come back for the table's turn.
fn map_quietly(size: usize) -> Option<NonNull<u8>> {
    let pages = hub::quietly(Kind::MMAP, 0, size, || memory::map(0, size))?;
    Some(pages.start)
}

/// The allocations that overlap `range` and that `select` picks, as the table has each in its turn.
fn each(range: Range<usize>, select: impl Fn(&Record) -> bool) -> impl Iterator<Item = Record> {
    let table = &shared().table;
    iter::successors(table.first_after(range.start), |last| {
        table.first_after(last.end)
    })
    .take_while(move |record| record.start < range.end)
    .filter(move |record| select(record))
}

fn hull(records: impl Iterator<Item = Record>) -> Option<Record> {
    records.reduce(|first, last| Record {
        end: last.end,
        ..first
    })
}

/// Announces the end of the allocations in `range` that `select` picks, and runs `release`. If that
/// returns false they have stayed, and are announced as allocated again.
pub(crate) fn free(
    range: Range<usize>,
    select: impl Fn(&Record) -> bool,
    release: impl FnOnce() -> bool,
) -> bool {
    let table = &shared().table;
    // Once `release` has run, another thread may enter a new allocation at the same address.
    let version = table.version();
    let select = |record: &Record| record.version <= version && select(record);
    let victims = || each(range.clone(), &select);
    let Some(all) = hull(victims()) else {
        return release();
    };
    let is_one = victims().nth(1).is_none();
    let flags = if is_one {
        Flags::NONE
    } else {
        Flags::TENTATIVE
    };
    let _in_flight = hub::announce(&all.event(Kind::MEM_TYPE_FREE).with(flags));
    if !is_one {
        victims().for_each(|record| hub::send(&record.event(Kind::MEM_TYPE_FREE)));
    }
    let is_released = release();
    if is_released {
        table.remove(|record| record.overlaps(&range) && select(record));
    } else {
        victims().for_each(|record| hub::send(&record.event(Kind::MEM_TYPE_ALLOC)));
    }
    is_released
}
