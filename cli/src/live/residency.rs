//! Asks the kernel which pages of a heap are resident. The heap's own books cannot tell a block that was
//! written from one that was not.

use std::fs::File;
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::sync::atomic::Ordering::Relaxed;

use tapmalloc_trace::live::{Directory, Memory};

use super::process::Process;

/// The page map has a pointer to a leaf for each 4 GiB. A leaf has a tag for each granule, and then
/// pointers to tables of descriptors.
const LEAVES: usize = 1 << 16;
const TAGS: usize = 1 << 18;
const TABLES: usize = 1 << 10;
/// How far before its block the start and length of a direct map are.
const DIRECT_RANGE: u64 = 32;
/// The kernel is asked about this many pages at once.
const BATCH: u64 = 1 << 14;

/// The resident bytes of all its heaps, unless the kernel does not say.
pub fn resident_bytes(process: &Process) -> Option<u64> {
    let pages = process.open_file("pagemap")?;
    let mut total = 0;
    for heap in &process.heaps {
        let page_size = Some(heap.page_size.load(Relaxed)).filter(|&size| size > 0)?;
        for range in extents(&process.reader(), heap)? {
            total += page_size
                * count_present(
                    &pages,
                    range.start / page_size..range.end.div_ceil(page_size),
                )?;
        }
    }
    Some(total)
}

fn count_present(pages: &File, numbers: Range<u64>) -> Option<u64> {
    let mut count = 0;
    for first in numbers.clone().step_by(BATCH as usize) {
        let mut entries = vec![0; 8 * BATCH.min(numbers.end - first) as usize];
        pages
            .read_exact_at(&mut entries, first.checked_mul(8)?)
            .ok()?;
        // The top bit says "present".
        count += (entries.as_chunks().0.iter())
            .map(|&it| u64::from_ne_bytes(it) >> 63)
            .sum::<u64>();
    }
    Some(count)
}

/// The addresses of a heap's arenas, direct maps and page map.
fn extents(memory: &impl Memory, heap: &Directory) -> Option<Vec<Range<u64>>> {
    let (granule, mut ranges) = (u64::from(heap.arena.granule), Vec::<Range<u64>>::new());
    let (mut leaves, mut tags) = (vec![0_u64; LEAVES], vec![0_u16; TAGS]);
    memory.fill(heap.page_map.addr() as u64, &mut leaves)?;
    for (index, &leaf) in (0..).zip(&leaves).filter(|&(_, &leaf)| leaf != 0) {
        memory.fill(leaf, &mut tags)?;
        let tables: [u64; TABLES] = memory.at(leaf, 2 * TAGS as u32)?;
        let table_size = (TAGS / TABLES) as u64 * u64::from(heap.arena.descriptor_size);
        ranges.push(leaf..leaf + (2 * TAGS + 8 * TABLES) as u64);
        ranges.extend(
            tables
                .iter()
                .filter(|&&it| it != 0)
                .map(|&it| it..it.saturating_add(table_size)),
        );
        for (nth, &tag) in (0..).zip(&tags).filter(|&(_, &tag)| tag != 0) {
            let start = (index << 32) + nth * granule;
            match (direct_offset(tag), ranges.last_mut()) {
                (Some(offset), _) => ranges.extend(direct_map(memory, start + offset)),
                (None, Some(last)) if last.end == start => last.end += granule,
                (None, _) => ranges.push(start..start + granule),
            }
        }
    }
    Some(ranges)
}

/// Where in its granule the block of a direct map starts, if `tag` is that of one.
fn direct_offset(tag: u16) -> Option<u64> {
    (tag & 0x1f8 == 128).then(|| 16 * u64::from((tag >> 9) * 8 + (tag & 7)))
}

/// The mapping around `block`, unless that has been freed since its tag was read.
fn direct_map(memory: &impl Memory, block: u64) -> Option<Range<u64>> {
    let [start, length]: [u64; 2] = memory.at(block.checked_sub(DIRECT_RANGE)?, 0)?;
    let is_plausible = block.wrapping_sub(start) <= 1 << 16 && length < 1 << 42;
    is_plausible.then(|| start..start + length)
}
