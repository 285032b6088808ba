//! The memory from which the program can reach blocks: all of its mappings that it may have written,
//! less what is ours and what is stale.
//!
//! Globals, thread-local storage and stacks need no finding of their own, and nor do the stacks of
//! fibers or the arenas of an interpreter.

use core::ops::Range;

use tapmalloc_trace::Obstacle;

use super::list::List;
use super::memory::Memory;
use super::stacks::Stacks;
use super::stop::Thread;
use crate::event::heaps;
use crate::os::maps::{self, Backing, Mapping};
use crate::os::process;
use crate::record::support;

pub(super) struct Roots {
    /// The shortest first, since a scan ends once every block is reached.
    pub(super) ranges: List<Range<usize>>,
    /// The mappings that can be read and may hold pointers, ours too, in order of address.
    pub(super) readable: List<Range<usize>>,
    pub(super) words: List<usize>,
}

fn may_hold_pointers(mapping: &Mapping) -> bool {
    let needed = match mapping.backing {
        Backing::Memory | Backing::MainStack => libc::PROT_READ,
        Backing::File => libc::PROT_READ | libc::PROT_WRITE,
        Backing::Device => return false,
    };
    mapping.protection & needed == needed
}

impl Roots {
    /// `own_stack` is the one that the scan runs on. No [`List`] exists yet, so none is among the roots.
    pub(super) fn find<'t>(
        threads: impl Iterator<Item = &'t Thread>,
        own_stack: Range<usize>,
        memory: &Memory,
    ) -> Result<Self, Obstacle> {
        let (mut mapped, mut main, mut result) = (List::new(), 0..0, Ok(()));
        let is_read = maps::each_mapping(&mut |mapping| {
            if mapping.backing == Backing::MainStack {
                main = mapping.range.clone();
            }
            if may_hold_pointers(&mapping) {
                result = result.and(mapped.push(mapping.range));
            }
        });
        is_read.then_some(()).ok_or(Obstacle::NoProc)?;

        let mut ours = List::new();
        let mut add = |range| result = result.and(ours.push(range));
        add(own_stack);
        support::each_reserved(&mut add);
        heaps::each_own_range(&mut add);
        result?;
        let programs = subtract(&mapped, &mut ours)?;

        let mut stacks = Stacks::new(memory);
        if !process::is_single_threaded() {
            (programs.iter()).try_for_each(|range| stacks.search(range.clone()))?;
        }
        let (mut stale, mut words, mut pushed) = (List::new(), List::new(), Ok(()));
        stacks.each_stale(
            threads,
            &main,
            &mut |range| result = result.and(stale.push(range)),
            &mut |word| pushed = pushed.and(words.push(word)),
        )?;
        result.and(pushed)?;
        let mut ranges = subtract(&programs, &mut stale)?;
        ranges.sort_unstable_by_key(Range::len);
        Ok(Self {
            ranges,
            readable: mapped,
            words,
        })
    }
}

/// What is left of `ranges`, which are in order and apart, without `holes`.
fn subtract(
    ranges: &[Range<usize>],
    holes: &mut [Range<usize>],
) -> Result<List<Range<usize>>, Obstacle> {
    holes.sort_unstable_by_key(|hole| hole.start);
    let mut holes = holes.iter().filter(|hole| !hole.is_empty()).peekable();
    // The end of the furthest hole so far.
    let (mut left, mut covered) = (List::new(), 0);
    for range in ranges {
        covered = covered.max(range.start);
        while let Some(hole) = holes.next_if(|hole| hole.start < range.end) {
            if covered < hole.start {
                left.push(covered..hole.start)?;
            }
            covered = covered.max(hole.end);
        }
        if covered < range.end {
            left.push(covered..range.end)?;
        }
    }
    Ok(left)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn holes_may_overlap_and_span_ranges() {
        let mut holes = [25..45, 0..12, 14..16, 15..15, 26..27, 58..70];
        let left = subtract(&[10..20, 20..30, 40..50, 60..65, 80..90], &mut holes).unwrap();
        assert_eq!(*left, [12..14, 16..20, 20..25, 45..50, 80..90]);
    }
}
