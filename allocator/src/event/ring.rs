//! A bounded queue of releases that any thread fills, without waiting, and one thread drains.
//!
//! Invariant: a drain that starts after a push has returned reports that push or an overflow. So a
//! drain steps over a cell that a stalled thread has claimed but not yet written, and comes back
//! to it next time.
//!
//! A push claims a position by moving `tail`, which stays within one lap of `head`, then writes
//! the cell and releases its state. The drain acquires the state, and releases `head` past the
//! cells it has finished with.
//!
//! Calls only `sync`; loom compiles this file.

use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use crate::sync::atomic::{AtomicU32, AtomicUsize};

const EMPTY: u32 = 0;
/// Reported, but behind a cell that is still being written.
const REPORTED: u32 = u32::MAX;

/// A place for one release. All zeros is an empty cell.
#[cfg_attr(loom, derive(Default))]
pub struct Cell {
    /// [`EMPTY`], [`REPORTED`] or the kind of the release.
    state: AtomicU32,
    address: AtomicUsize,
    size: AtomicUsize,
}

/// The positions in a queue, whose cells number a power of two. All zeros is an empty queue.
#[cfg_attr(loom, derive(Default))]
pub struct Ring {
    head: AtomicUsize,
    tail: AtomicUsize,
    /// The kinds of which a release found no room.
    overflowed: AtomicU32,
}

impl Ring {
    /// Adds a release, or else notes that one of `kind`, a single bit, was lost.
    pub fn push(&self, cells: &[Cell], kind: u32, address: usize, size: usize) {
        let claim = self.tail.fetch_update(Relaxed, Relaxed, |tail| {
            // A stale `tail` may lie behind `head`; the exchange then fails and this runs again.
            let used = tail.wrapping_sub(self.head.load(Acquire)).cast_signed();
            (used < cells.len().cast_signed()).then_some(tail.wrapping_add(1))
        });
        match claim.ok().and_then(|position| cell_at(cells, position)) {
            Some(cell) => {
                cell.address.store(address, Relaxed);
                cell.size.store(size, Relaxed);
                cell.state.store(kind, Release);
            }
            None => drop(self.overflowed.fetch_or(kind, Release)),
        }
    }

    /// Reports each release once, as kind, address and size. One thread may drain at a time.
    #[inline]
    pub fn drain(&self, cells: &[Cell], mut report: impl FnMut(u32, usize, usize)) {
        let (mut position, tail) = (self.head.load(Relaxed), self.tail.load(Relaxed));
        let mut unbroken = true;
        while let Some(cell) = cell_at(cells, position).filter(|_| position != tail) {
            position = position.wrapping_add(1);
            let state = cell.state.load(Acquire);
            if state == EMPTY {
                unbroken = false;
                continue;
            }
            if state != REPORTED {
                report(state, cell.address.load(Relaxed), cell.size.load(Relaxed));
            }
            if unbroken {
                cell.state.store(EMPTY, Relaxed);
                self.head.store(position, Release);
            } else {
                cell.state.store(REPORTED, Relaxed);
            }
        }
    }

    /// The kinds that overflowed since the last call.
    #[inline]
    pub fn take_overflowed(&self) -> u32 {
        match self.overflowed.load(Relaxed) {
            0 => 0,
            _ => self.overflowed.swap(0, Acquire),
        }
    }
}

#[inline]
fn cell_at(cells: &[Cell], position: usize) -> Option<&Cell> {
    cells.get(position & cells.len().wrapping_sub(1))
}
