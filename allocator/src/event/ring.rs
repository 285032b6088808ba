//! A bounded queue of releases that any thread fills, without waiting, and one thread drains.
//!
//! Invariant: a drain that starts after a push has returned reports that push or an overflow. So a
//! drain steps over a cell that a stalled thread has claimed but not yet written, and comes back
//! to it next time.
//!
//! That thread may never go on: the child of a fork does not have it. So once later pushes pile up
//! behind the cell, the drain abandons it and moves `head` past. If the push does resume, it gives
//! the cell back and starts again; until then the ring has one cell fewer.
//!
//! A push claims a position by moving `tail`, which stays within one lap of `head`, then writes
//! the cell and releases its state. The drain acquires the state, and releases `head` past the
//! cells it has finished with.
//!
//! Calls only `sync`; loom compiles this file.

use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use crate::sync::atomic::{AtomicU32, AtomicUsize};

const EMPTY: u32 = 0;
/// There is nothing more to report from it, and the drain is to empty it.
const DONE: u32 = u32::MAX;
/// It still belongs to a stalled push, which the drain no longer waits for.
const ABANDONED: u32 = u32::MAX - 1;

/// How many pushes may pile up behind a stalled one, however large the ring.
const MOST_BACKLOG: usize = 16;

/// A place for one release. All zeros is an empty cell.
#[cfg_attr(loom, derive(Default))]
pub struct Cell {
    /// [`EMPTY`], [`DONE`], [`ABANDONED`] or the kind of the release.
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
        debug_assert!(!matches!(kind, EMPTY | ABANDONED | DONE));
        while let Some(cell) = self.claim(cells) {
            cell.address.store(address, Relaxed);
            cell.size.store(size, Relaxed);
            match cell.state.compare_exchange(EMPTY, kind, Release, Relaxed) {
                Ok(_) => return,
                Err(_) => cell.state.store(DONE, Release),
            }
        }
        self.overflowed.fetch_or(kind, Release);
    }

    /// The next empty cell, unless the ring is full. It passes over those that were abandoned.
    fn claim<'a>(&self, cells: &'a [Cell]) -> Option<&'a Cell> {
        let mut tail = self.tail.load(Relaxed);
        loop {
            // A stale `tail` may lie behind `head`; the exchange then fails and this runs again.
            let used = tail.wrapping_sub(self.head.load(Acquire)).cast_signed();
            let cell = cell_at(cells, tail).filter(|_| used < cells.len().cast_signed())?;
            // Read before the exchange, since after it a drain may abandon the cell under us.
            let is_empty = cell.state.load(Relaxed) == EMPTY;
            let next = tail.wrapping_add(1);
            match self.tail.compare_exchange(tail, next, Release, Relaxed) {
                Ok(_) if is_empty => return Some(cell),
                Ok(_) => tail = next,
                Err(current) => tail = current,
            }
        }
    }

    /// Reports each release once, as kind, address and size. One thread may drain at a time.
    #[inline]
    pub fn drain(&self, cells: &[Cell], mut report: impl FnMut(u32, usize, usize)) {
        let (mut position, tail) = (self.head.load(Relaxed), self.tail.load(Acquire));
        // Whether `head` keeps up with `position`, as it does up to the first unwritten cell.
        let mut is_head = true;
        while let Some(cell) = cell_at(cells, position).filter(|_| position != tail) {
            position = position.wrapping_add(1);
            let mut state = cell.state.load(Acquire);
            if state == EMPTY && self.is_held_up(cells, tail.wrapping_sub(position)) {
                let change = cell
                    .state
                    .compare_exchange(EMPTY, ABANDONED, Acquire, Acquire);
                state = change.err().unwrap_or(ABANDONED);
            }
            match state {
                EMPTY => is_head = false,
                ABANDONED => {}
                _ => {
                    if state != DONE {
                        report(state, cell.address.load(Relaxed), cell.size.load(Relaxed));
                    }
                    let next_state = if is_head { EMPTY } else { DONE };
                    cell.state.store(next_state, Relaxed);
                }
            }
            if is_head {
                self.head.store(position, Release);
            }
        }
    }

    /// Whether to give up on an unwritten cell, with `backlog` pushes behind it.
    #[cold]
    fn is_held_up(&self, cells: &[Cell], backlog: usize) -> bool {
        backlog >= (cells.len() / 2).clamp(2, MOST_BACKLOG) || self.overflowed.load(Relaxed) != 0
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
