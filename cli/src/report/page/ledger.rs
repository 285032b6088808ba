//! What each stack did in each step of time, from which the page adds up any range of steps.
//!
//! Joining steps or keys only adds cells up, so a ledger that was made smaller is still exact.

use std::collections::BTreeMap;
use std::mem;

use rustc_hash::FxHashMap;

use crate::analysis::Amount;
use crate::units::whole;

/// While it is written, a ledger with more cells than this joins its steps, down to [`FEWEST_STEPS`].
const MOST_CELLS_HELD: usize = 2_500_000;
pub const FEWEST_STEPS: usize = 256;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Key {
    pub stack: u32,
    /// Tells a stack's blocks or mappings apart, such as by size.
    pub kind: u32,
}

/// What one key did in a stretch of time.
#[derive(Clone, Copy, Default)]
pub struct Cell {
    /// The change in its live bytes up to the stretch's end, and up to the ledger's highest moment in it.
    pub grown: f64,
    pub at_highest: f64,
    pub bytes: f64,
    pub calls: f64,
    pub temporary: f64,
}

impl Cell {
    pub fn add(&mut self, other: &Self) {
        self.grown += other.grown;
        self.at_highest += other.at_highest;
        self.bytes += other.bytes;
        self.calls += other.calls;
        self.temporary += other.temporary;
    }
}

#[derive(Default)]
struct Step {
    /// The most bytes that were live at once.
    highest: f64,
    /// In order of their keys, each of which occurs once.
    cells: Vec<(Key, Cell)>,
}

impl Step {
    fn new(highest: f64, mut cells: Vec<(Key, Cell)>) -> Self {
        cells.sort_by_key(|(key, _)| *key);
        cells.dedup_by(|(key, cell), (kept_key, kept)| {
            if key == kept_key {
                kept.add(cell);
            }
            key == kept_key
        });
        cells.shrink_to_fit();
        Self { highest, cells }
    }

    fn join(mut self, mut next: Self) -> Self {
        if next.highest > self.highest {
            (self.cells.iter_mut()).for_each(|(_, cell)| cell.at_highest = cell.grown);
        } else {
            (next.cells.iter_mut()).for_each(|(_, cell)| cell.at_highest = 0.0);
        }
        self.cells.append(&mut next.cells);
        Self::new(self.highest.max(next.highest), self.cells)
    }
}

/// Equal steps of time, each of which is `stride` of the steps that it was written in.
pub struct Ledger {
    steps: Vec<Step>,
    pub stride: usize,
}

impl Ledger {
    pub fn steps(&self) -> usize {
        self.steps.len()
    }

    pub fn cells(&self) -> impl Iterator<Item = &(Key, Cell)> {
        self.steps.iter().flat_map(|step| &step.cells)
    }

    pub fn cell_count(&self) -> usize {
        self.steps.iter().map(|step| step.cells.len()).sum()
    }

    /// Joins the steps in pairs.
    pub fn halve(&mut self) {
        let mut steps = mem::take(&mut self.steps).into_iter();
        while let Some(first) = steps.next() {
            self.steps
                .push(first.join(steps.next().unwrap_or_default()));
        }
        self.stride *= 2;
    }

    /// A copy in which the keys that get the same new key are one.
    pub fn regrouped(&self, mut new_key: impl FnMut(Key) -> Key) -> Self {
        let steps = self.steps.iter().map(|step| {
            let cells = step.cells.iter().map(|&(key, cell)| (new_key(key), cell));
            Step::new(step.highest, cells.collect())
        });
        Self {
            steps: steps.collect(),
            stride: self.stride,
        }
    }

    /// The step that holds the highest moment, and the bytes that were live then.
    pub fn peak(&self) -> (usize, f64) {
        let highs = self.steps.iter().map(|step| step.highest).enumerate();
        highs.fold(
            (0, 0.0),
            |peak, high| if high.1 > peak.1 { high } else { peak },
        )
    }

    /// One cell for each key, for all the steps.
    pub fn totals(&self) -> FxHashMap<Key, Cell> {
        let (mut totals, peak) = (FxHashMap::<Key, Cell>::default(), self.peak().0);
        for (index, step) in self.steps.iter().enumerate() {
            for &(key, mut cell) in &step.cells {
                if index != peak {
                    cell.at_highest = if index < peak { cell.grown } else { 0.0 };
                }
                totals.entry(key).or_default().add(&cell);
            }
        }
        totals
    }

    /// For each key, its greatest share of anything: of the peak, by the most that it ever held; of
    /// the bytes; of the calls; of the temporary allocations.
    pub fn shares(&self) -> FxHashMap<Key, f64> {
        let mut sums = FxHashMap::<Key, (f64, Cell)>::default();
        let mut all = Cell::default();
        for (key, cell) in self.cells() {
            let (most, sum) = sums.entry(*key).or_default();
            *most = most.max(sum.grown + cell.at_highest.max(cell.grown));
            sum.add(cell);
            all.add(cell);
        }
        let wholes = [self.peak().1, all.bytes, all.calls, all.temporary];
        let share = |(key, (most, sum)): (Key, (f64, Cell))| {
            let parts = [most, sum.bytes, sum.calls, sum.temporary];
            (key, greatest_share(parts, wholes))
        };
        sums.into_iter().map(share).collect()
    }

    /// The cells as columns, which compress well. Counts are in hundredths, for sampled traces.
    pub fn columns(&self) -> Columns {
        let column = |value: fn(&Key, &Cell) -> f64| -> Vec<_> {
            let values = self.cells().map(|(key, cell)| whole(value(key, cell)));
            values.collect()
        };
        let lengths = self.steps.iter().map(|step| step.cells.len() as i64);
        Columns::from([
            ("lengths", lengths.collect()),
            ("stack", column(|key, _| key.stack.into())),
            ("kind", column(|key, _| key.kind.into())),
            ("grown", column(|_, cell| cell.grown)),
            ("atHighest", column(|_, cell| cell.at_highest)),
            ("bytes", column(|_, cell| cell.bytes)),
            ("calls", column(|_, cell| cell.calls * 100.0)),
            ("temporary", column(|_, cell| cell.temporary * 100.0)),
        ])
    }
}

pub type Columns = BTreeMap<&'static str, Vec<i64>>;

pub fn greatest_share<const N: usize>(parts: [f64; N], wholes: [f64; N]) -> f64 {
    let pairs = parts.into_iter().zip(wholes);
    pairs.fold(0.0, |most, (part, all)| most.max(part.abs() / all.max(1.0)))
}

/// Writes a [`Ledger`], one step after another.
pub struct Writer {
    ledger: Ledger,
    cells: usize,
    /// How many times `end_step` was called for the open step.
    ended: usize,
    /// A cell's `at_highest` is for the high with its number. After a later high it is `grown`,
    /// which has not changed since; so a new high costs nothing for the cells that it does not touch.
    open: FxHashMap<Key, (Cell, u64)>,
    high_number: u64,
    live: f64,
    highest: f64,
}

impl Default for Writer {
    fn default() -> Self {
        Self {
            ledger: Ledger {
                steps: Vec::new(),
                stride: 1,
            },
            cells: 0,
            ended: 0,
            open: FxHashMap::default(),
            high_number: 0,
            live: 0.0,
            highest: 0.0,
        }
    }
}

impl Writer {
    #[inline(always)]
    pub fn allocate(&mut self, key: Key, amount: Amount) {
        let cell = self.cell(key);
        cell.grown += amount.bytes;
        cell.bytes += amount.bytes;
        cell.calls += amount.blocks;
        self.live += amount.bytes;
        if self.live > self.highest {
            self.highest = self.live;
            self.high_number += 1;
        }
    }

    #[inline(always)]
    pub fn free(&mut self, key: Key, amount: Amount, temporary: bool) {
        let cell = self.cell(key);
        cell.grown -= amount.bytes;
        if temporary {
            cell.temporary += amount.blocks;
        }
        self.live -= amount.bytes;
    }

    #[inline(always)]
    fn cell(&mut self, key: Key) -> &mut Cell {
        let (cell, number) = self.open.entry(key).or_default();
        if *number != self.high_number {
            (cell.at_highest, *number) = (cell.grown, self.high_number);
        }
        cell
    }

    /// `planned` is how many times this will be called in all.
    pub fn end_step(&mut self, planned: usize) {
        self.ended += 1;
        if self.ended < self.ledger.stride {
            return;
        }
        self.close();
        let may_halve = planned / self.ledger.stride >= 2 * FEWEST_STEPS;
        if self.cells > MOST_CELLS_HELD && may_halve && self.ledger.steps().is_multiple_of(2) {
            self.ledger.halve();
            self.cells = self.ledger.cell_count();
        }
    }

    fn close(&mut self) {
        let cells = self.open.drain().map(|(key, (mut cell, number))| {
            if number != self.high_number {
                cell.at_highest = cell.grown;
            }
            (key, cell)
        });
        let step = Step::new(self.highest, cells.collect());
        self.cells += step.cells.len();
        self.ledger.steps.push(step);
        (self.ended, self.highest) = (0, self.live);
    }

    pub fn finish(mut self) -> Ledger {
        if self.ended > 0 {
            self.close();
        }
        self.ledger
    }
}
