//! Copies a heap's profile, and charges its live samples to their stacks.

use core::mem::{self, offset_of};
use core::sync::atomic::Ordering::Relaxed;

use super::directory::{Directory, MOST_SAMPLES, Sample, Samples, Shape, Status};
use super::memory::{Memory, Plain};
use crate::sampling::Entry;
use crate::stack::{KeptFrame, KeptModule, Stacks};

// SAFETY: it is numbers that follow one another with no gap.
unsafe impl Plain for KeptFrame {}
// SAFETY: as for a frame.
unsafe impl Plain for KeptModule {}

/// The name and unit of each of a stack's [`Values`]. The first four are those of Go's heap profiles.
pub const COLUMNS: [(&str, &str); 5] = [
    ("alloc_objects", "count"),
    ("alloc_space", "bytes"),
    ("inuse_objects", "count"),
    ("inuse_space", "bytes"),
    ("pinned_space", "bytes"),
];

/// A stack's estimates, in the order of [`COLUMNS`].
pub type Values = [f64; COLUMNS.len()];

/// A free chunk smaller than this holds no page that could be purged.
const LEAST_PURGEABLE: u64 = 8192;

/// A profile at one moment. Zeroed memory is an empty one, and the only way to make one.
#[repr(C)]
pub struct Snapshot {
    /// The profile's state at that moment.
    pub status: Status,
    /// Its stacks.
    pub stacks: Stacks,
    /// By stack.
    pub values: [Values; Stacks::MOST_FRAMES],
}

impl Snapshot {
    /// Fills in an empty snapshot. `None` if there is no profile, or if it ended meanwhile.
    pub fn take(&mut self, memory: &impl Memory, directory: &Directory) -> Option<()> {
        let status = || memory.at::<Status>(directory.status.addr() as u64, 0);
        self.status = status()?;
        let start = Some(self.status.start.load(Relaxed)).filter(|&start| start != 0)?;
        // Samples first: each stack that they name is then among those that are copied.
        self.charge_samples(memory, directory)?;
        self.copy_stacks(memory)?;
        let allocated = self.status.allocated.load(Relaxed);
        for (values, stack) in (self.values.iter_mut()).zip(0..self.stacks.frames().len() as u32) {
            let totals: [f64; 2] = memory.at(allocated, stack * 16)?;
            // Most frames are the innermost of no stack, and their pages need not be touched.
            if totals != [0.0; 2] {
                [values[0], values[1]] = totals;
            }
        }
        (status()?.start.into_inner() == start).then_some(())
    }

    /// Each stack that has a value, with its number.
    pub fn rows(&self) -> impl Iterator<Item = (u32, &Values)> {
        let all = (0..self.stacks.frames().len() as u32).zip(&self.values);
        all.filter(|(_, values)| values.iter().any(|&value| value != 0.0))
    }

    /// A sentence for each limit that the profile has run into.
    pub fn losses(&self) -> impl Iterator<Item = &'static str> {
        let losses = [
            (
                &self.status.lost_stacks,
                "The table of stacks is full, so later stacks are shown as empty. Start the profile again.",
            ),
            (
                &self.status.lost_samples,
                "The table of live samples has been full, so what is in use is underestimated. Use a longer interval.",
            ),
        ];
        (losses.into_iter()).filter_map(|(count, text)| (count.load(Relaxed) > 0).then_some(text))
    }

    fn copy_stacks(&mut self, memory: &impl Memory) -> Option<()> {
        let (start, stacks) = (self.status.stacks.load(Relaxed), &mut self.stacks);
        let at = |offset: usize| start.wrapping_add(offset as u64);
        stacks.used = memory.at(start, offset_of!(Stacks, used) as u32)?;
        let [frames, modules, text] = stacks.used.map(|used| used as usize);
        memory.fill(
            at(offset_of!(Stacks, frames)),
            stacks.frames.get_mut(..=frames)?,
        )?;
        memory.fill(
            at(offset_of!(Stacks, modules)),
            stacks.modules.get_mut(..=modules)?,
        )?;
        memory.fill(at(offset_of!(Stacks, text)), stacks.text.get_mut(..text)?)
    }

    fn charge_samples(&mut self, memory: &impl Memory, directory: &Directory) -> Option<()> {
        let samples = self.status.samples.load(Relaxed);
        let last: u32 = memory.at(samples, offset_of!(Samples, last) as u32)?;
        for index in 1..=last as usize % MOST_SAMPLES {
            let offset = offset_of!(Samples, entries) + index * mem::size_of::<Entry<Sample>>();
            let entry: Entry<Sample> = memory.at(samples, offset as u32)?;
            let (sample, weight) = (entry.value, f64::from(entry.value.weight));
            let Some(address) = entry.address().filter(|_| weight > 0.0) else {
                continue;
            };
            // Seen from outside, the block may have been freed since.
            let pinned = pinned(memory, directory, address as u64, sample).unwrap_or(0.0);
            let size = sample.size as f64;
            let values = &mut self.values[sample.stack as usize % Stacks::MOST_FRAMES];
            values[2] += weight;
            values[3] += weight * size;
            values[4] += weight * pinned.max(size);
        }
        Some(())
    }
}

/// The resident bytes that the block at `address` keeps from going back to the kernel: its own, and its
/// share of the free memory around it that no purge could take.
fn pinned(
    memory: &impl Memory,
    directory: &Directory,
    address: u64,
    sample: Sample,
) -> Option<f64> {
    let page_size = directory.page_size.load(Relaxed);
    match sample.shape {
        Shape::PAGES => Some(sample.size.checked_next_multiple_of(page_size)? as f64),
        Shape::CHUNK => pinned_by_chunk(memory, address.wrapping_sub(16), page_size),
        Shape(slab) => {
            let class = directory.class(memory, sample.class.into())?;
            let free: u16 = memory.at(slab, directory.arena.slab_free)?;
            let purged: u16 = memory.at(slab, directory.arena.slab_purged_pages)?;
            let resident = f64::from(class.slab_size) - f64::from(purged) * page_size as f64;
            Some(resident / f64::from(class.capacity.saturating_sub(free.into()).max(1)))
        }
    }
}

/// The chunk's size, and its half of what stays resident of each free neighbour.
fn pinned_by_chunk(memory: &impl Memory, chunk: u64, page_size: u64) -> Option<f64> {
    const FREE: u8 = 1;
    const PREVIOUS_FREE: u8 = 2;
    // A header is the size of a free chunk before it, its own size in 16 bytes, and flags.
    let size_and_flags = |chunk| {
        let units: u32 = memory.at(chunk, 8)?;
        Some((u64::from(units) * 16, memory.at::<u8>(chunk, 12)?))
    };
    let share = |free: u64| match free {
        ..LEAST_PURGEABLE => free / 2,
        _ => page_size / 2,
    };
    let (size, flags) = size_and_flags(chunk)?;
    let (next_size, next_flags) = size_and_flags(chunk.wrapping_add(size))?;
    let before = match flags & PREVIOUS_FREE {
        0 => 0,
        _ => share(memory.at(chunk, 0)?),
    };
    let after = u64::from(next_flags & FREE != 0) * share(next_size);
    Some(size as f64 + before as f64 + after as f64)
}
