//! The live blocks at one moment, and which of them an address is in.
//!
//! Blocks that lie close together form a *run*, which is cut into about as many equal buckets as it has
//! blocks. So a look-up takes a few steps, however large the heap is.

use core::ops::Range;

use tapmalloc_trace::Obstacle;

use super::list::List;
use super::memory;
use super::table::Table;

/// A longer gap begins a new run.
const GAP: usize = 1 << 20;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum State {
    /// No root has led to it so far.
    Lost,
    /// Another lost block leads to it.
    Indirect,
    Reachable,
    /// From before the fork that began this process. The parent answers for it.
    Inherited,
}

#[derive(Clone, Copy)]
pub(super) struct Block {
    pub(super) start: usize,
    pub(super) end: usize,
}

impl Block {
    pub(super) fn range(self) -> Range<usize> {
        self.start..self.end
    }
}

struct Run {
    start: usize,
    /// A bucket spans two to this power of bytes.
    shift: u32,
    buckets: Range<usize>,
}

pub(super) struct Blocks {
    /// In order of address.
    pub(super) all: List<Block>,
    pub(super) states: List<State>,
    runs: List<Run>,
    /// For each bucket, and for the end of each run, how many blocks start before it.
    earlier: List<u32>,
    /// From the first block to the end of the last.
    span: Range<usize>,
}

impl Blocks {
    /// No other thread runs.
    pub(super) fn of(table: &Table) -> Result<Self, Obstacle> {
        let (mut all, mut states, mut result) = (List::<Block>::new(), List::new(), Ok(()));
        table.each(|start, size| {
            // A block that shrinks gives up its end before the table hears of that.
            if let Some(last) = all.last_mut() {
                last.end = last.end.min(start);
            }
            let end = start + size;
            result = result.and_then(|()| all.push(Block { start, end }));
            result = result.and_then(|()| states.push(State::Lost));
        });
        result?;
        u32::try_from(all.len()).map_err(|_| Obstacle::NoMemory)?;

        let (mut runs, mut earlier, mut count) = (List::new(), List::new(), 0);
        for blocks in all.chunk_by(|last, next| next.start - last.start <= GAP) {
            let (Some(first), Some(last)) = (blocks.first(), blocks.last()) else {
                continue;
            };
            let length = last.start - first.start;
            let shift = (length / blocks.len() + 1).next_power_of_two().ilog2();
            let first_bucket = earlier.len();
            for block in blocks {
                while earlier.len() - first_bucket <= (block.start - first.start) >> shift {
                    earlier.push(count)?;
                }
                count += 1;
            }
            runs.push(Run {
                start: first.start,
                shift,
                buckets: first_bucket..earlier.len(),
            })?;
        }
        earlier.push(count)?;
        let span =
            (all.first().zip(all.last())).map_or(0..0, |(low, high)| low.start..high.end + 1);
        Ok(Self {
            all,
            states,
            runs,
            earlier,
            span,
        })
    }

    /// The index of the block that `address` points to, or into.
    #[inline(always)]
    pub(super) fn find(&self, address: usize) -> Option<usize> {
        self.span.contains(&address).then(|| self.search(address))?
    }

    fn search(&self, address: usize) -> Option<usize> {
        let run = self.runs.partition_point(|run| run.start <= address);
        let run = self.runs.get(run.checked_sub(1)?)?;
        let bucket = run.buckets.start + ((address - run.start) >> run.shift);
        let bucket = bucket.min(run.buckets.end - 1);
        let (first, end) = (*self.earlier.get(bucket)?, *self.earlier.get(bucket + 1)?);
        let near = self.all.get(first as usize..end as usize)?;
        let index = first as usize + near.partition_point(|block| block.start <= address);
        let index = index.checked_sub(1)?;
        let Block { start, end } = *self.all.get(index)?;
        // `new T[0]` gives a count of 0, and the address after it.
        let is_empty_array =
            || (address, end) == (start + 8, address) && memory::word_at(start) == Some(0);
        (address < end || address == start || is_empty_array()).then_some(index)
    }
}
