//! Adds a heap's counters up to statistics.
//!
//! Counters that were read at different moments may disagree, so sums are signed and wrap, and results
//! are kept from falling below zero.

use core::num::Wrapping;
use core::sync::atomic::Ordering::Relaxed;

use super::directory::{CLASSES, ClassLayout, Counters, Directory};
use super::memory::Memory;

type Sum = Wrapping<i64>;

/// What a chunk has beyond the size that was asked for, on average: its header, and half a step.
const CHUNK_ROUNDING: i64 = 16;
/// Where a block starts in a direct map.
const DIRECT_HEADER: i64 = 64;
/// A list of caches that seems longer has changed under the walk.
const LONGEST_LIST: usize = 1 << 14;

/// The heap's figures; `tapmalloc::Stats` explains each.
#[derive(Clone, Copy, Default)]
#[allow(missing_docs)]
pub struct Figures {
    pub resident: u64,
    pub live: u64,
    pub rounding: u64,
    pub cached: u64,
    pub slab_free: u64,
    pub dirty: u64,
    pub metadata: u64,
    pub in_use: u64,
    pub mapped: u64,
    pub releasable: u64,
    pub direct: u64,
    pub direct_blocks: u64,
    pub arenas: u64,
    pub live_blocks: u64,
    pub allocations: u64,
    pub frees: u64,
    pub purges: u64,
    pub purged: u64,
    pub system_calls: u64,
}

/// The figures of one size class; `tapmalloc::ClassStats` explains each.
#[derive(Clone, Copy, Default)]
#[allow(missing_docs)]
pub struct ClassFigures {
    pub size: u64,
    pub is_aligned: bool,
    pub live_blocks: u64,
    pub cached_blocks: u64,
    pub slabs: u64,
    pub slab_blocks: u64,
}

#[derive(Clone, Copy, Default)]
struct Class {
    slabs: Wrapping<u32>,
    /// Blocks that have left the slabs, or chunks.
    out: Sum,
    cached: Sum,
}

/// The sums so far. Add the caches and each arena, and then ask for the figures.
pub struct Survey<'a, M> {
    memory: &'a M,
    directory: &'a Directory,
    classes: [Class; CLASSES],
    arenas: Sum,
    mapped: Sum,
    /// In chunks that are in use, less the gaps of runs and the heap's own.
    occupied: Sum,
    dirty: Sum,
    remnants: Sum,
    internal: Sum,
    purged_pages: Sum,
    plain_chunks: Wrapping<u32>,
    /// Each class's rounding times the blocks that are out, in 256ths.
    rounding: [f32; CLASSES],
    frees: Sum,
}

fn sum(number: impl Into<u64>) -> Sum {
    Wrapping(number.into() as i64)
}

fn positive(sum: Sum) -> u64 {
    sum.0.max(0) as u64
}

impl<'a, M: Memory> Survey<'a, M> {
    /// Nothing has been added yet.
    pub fn new(memory: &'a M, directory: &'a Directory) -> Self {
        Self {
            memory,
            directory,
            classes: [Class::default(); CLASSES],
            arenas: Wrapping(0),
            mapped: Wrapping(0),
            occupied: Wrapping(0),
            dirty: Wrapping(0),
            remnants: Wrapping(0),
            internal: Wrapping(0),
            purged_pages: Wrapping(0),
            plain_chunks: Wrapping(0),
            rounding: [0.0; CLASSES],
            frees: Wrapping(0),
        }
    }

    /// Adds all arenas and caches, for a caller that cannot lock them.
    pub fn add_all(&mut self) -> Option<()> {
        self.add_caches()?;
        self.add_arena(self.directory.first_arena.addr() as u64)?;
        let others: [u64; 128] = self.memory.at(self.directory.arenas.addr() as u64, 0)?;
        let mut others = others.into_iter().skip(1).take_while(|&arena| arena != 0);
        others.try_for_each(|arena| self.add_arena(arena))
    }

    /// Adds the arena at `address`.
    pub fn add_arena(&mut self, address: u64) -> Option<()> {
        let (memory, layout) = (self.memory, &self.directory.arena);
        let word = |offset| memory.at::<u64>(address, offset).map(sum);
        let count = |offset| memory.at::<u32>(address, offset).map(Wrapping);
        let (mapped, internal) = (word(layout.mapped)?, word(layout.internal)?);
        self.arenas += 1;
        self.mapped += mapped;
        self.occupied += mapped - word(layout.free)? - word(layout.gaps)? - internal;
        self.dirty += word(layout.dirty)?;
        self.remnants += word(layout.remnants)?;
        self.internal += internal;
        self.purged_pages += word(layout.purged_pages)?;
        self.plain_chunks += count(layout.plain_chunks[0])? + count(layout.plain_chunks[1])?;
        for index in 1..CLASSES {
            let (layout, class) = (
                self.directory.class(memory, index)?,
                &mut self.classes[index],
            );
            let [first, second] = layout.counts;
            let out = match layout.slab_size {
                0 => sum((count(first)? + count(second)?).0),
                _ => {
                    let slabs = count(first)?;
                    class.slabs += slabs;
                    sum(slabs.0) * sum(layout.capacity) - word(second)?
                }
            };
            class.out += out;
            class.cached += sum(count(layout.transferred)?.0);
            self.rounding[index] += count(layout.rounding)?.0 as f32 * out.0 as f32;
        }
        Some(())
    }

    /// Adds every thread's cache.
    pub fn add_caches(&mut self) -> Option<()> {
        let (memory, layout) = (self.memory, &self.directory.cache);
        let registry = self.directory.caches.addr() as u64;
        self.frees += sum(memory.at::<u64>(registry, layout.retired_frees)?);
        for list in 0..layout.list_count.min(1 << 10) {
            let mut cache: u64 = memory.at(registry + u64::from(list) * 8, layout.lists)?;
            for _ in 0..LONGEST_LIST {
                // A cache that cannot be read was freed since its link was.
                let next = (cache != 0).then(|| self.add_cache(cache)).flatten();
                let Some(next) = next else { break };
                cache = next;
            }
        }
        Some(())
    }

    /// Returns the next cache in the list.
    fn add_cache(&mut self, address: u64) -> Option<u64> {
        let (memory, layout) = (self.memory, &self.directory.cache);
        let is_claimed = memory.at::<u8>(address, layout.is_claimed)? != 0;
        let mut frees = sum(memory.at::<u64>(address, layout.grants)?);
        for index in 1..layout.bin_count.min(2 * CLASSES as u32) {
            let bin = address.wrapping_add(u64::from(index) * u64::from(layout.bin_size));
            let bin = bin.wrapping_add(layout.bins.into());
            let [top, end] = layout
                .top_and_end
                .map(|offset| memory.at::<u64>(bin, offset));
            let length = end?.wrapping_sub(top?) / 8;
            if !is_claimed && length <= layout.most_in_bin.into() {
                self.classes[index as usize % CLASSES].cached += sum(length);
            }
            frees -= i64::from(memory.at::<i32>(bin, layout.credit)?.max(0));
            frees -= sum(memory.at::<u16>(bin, layout.withheld)?);
        }
        self.frees += frees;
        memory.at(address, layout.next)
    }

    /// The figures of the class with this index, if there is one.
    pub fn class(&self, index: usize) -> Option<ClassFigures> {
        let class = self.classes.get(index).filter(|_| index > 0)?;
        let layout = self.directory.class(self.memory, index)?;
        Some(ClassFigures {
            size: layout.size.into(),
            is_aligned: layout.slab_size != 0 && layout.size > 1024,
            live_blocks: positive(class.out - class.cached),
            cached_blocks: positive(class.cached),
            slabs: class.slabs.0.into(),
            slab_blocks: u64::from(class.slabs.0) * u64::from(layout.capacity),
        })
    }

    /// The figures of the whole heap.
    pub fn figures(&self) -> Option<Figures> {
        let (memory, directory) = (self.memory, self.directory);
        let page_size = sum(directory.page_size.load(Relaxed));
        let [direct_blocks, direct] =
            [0, 8].map(|at| memory.at::<u64>(directory.direct.addr() as u64, at));
        let (direct_blocks, direct) = (sum(direct_blocks?), sum(direct?));
        let plain_chunks = sum(self.plain_chunks.0);
        let mut blocks = plain_chunks + direct_blocks;
        let mut rounding = plain_chunks * Wrapping(CHUNK_ROUNDING)
            + direct_blocks * (Wrapping(DIRECT_HEADER) + page_size / Wrapping(2));
        let mut in_use = self.occupied + direct;
        let [mut cached, mut slab_free, mut slack, mut slab_bytes] = [Wrapping(0); 4];
        for (index, class) in self.classes.iter().enumerate().skip(1) {
            let layout = directory.class(memory, index)?;
            let (live, slabs) = (class.out - class.cached, sum(class.slabs.0));
            let header = Wrapping(if layout.slab_size == 0 {
                CHUNK_ROUNDING
            } else {
                0
            });
            let mean = self.rounding[index] / 256.0 / class.out.0.max(1) as f32;
            blocks += live;
            rounding += live * header + Wrapping((mean * live.0 as f32) as i64);
            cached += class.cached * (sum(layout.size) + header);
            if layout.slab_size != 0 {
                in_use += class.out * sum(layout.size) - slabs * sum(layout.slab_size);
                slab_free += (slabs * sum(layout.capacity) - class.out) * sum(layout.size);
                slack += slabs * sum(layout.slack);
                slab_bytes += slabs * sum(layout.slab_size);
            }
        }
        let granule = sum(directory.arena.granule.max(1));
        let page_map = slab_bytes / granule * sum(directory.arena.descriptor_size)
            + self.mapped / granule * Wrapping(2);
        let records = self.internal + self.arenas * sum(directory.arena.size);
        let counters: Counters = memory.at(directory.counters.addr() as u64, 0)?;
        let frees = self.frees + sum(counters.frees.into_inner());
        let in_use = positive(in_use - cached);
        let written = in_use.saturating_sub(counters.spare_bytes.into_inner());
        let rounding = positive(rounding).min(written);
        let parts = [
            cached,
            slab_free - self.purged_pages * page_size,
            self.dirty + self.remnants,
            slack + page_map + records,
        ];
        let parts @ [cached, slab_free, dirty, metadata] = parts.map(positive);
        Some(Figures {
            resident: parts.into_iter().fold(written, u64::saturating_add),
            live: written - rounding,
            rounding,
            cached,
            slab_free,
            dirty,
            metadata,
            in_use,
            mapped: positive(self.mapped + direct),
            releasable: positive(self.dirty),
            direct: positive(direct),
            direct_blocks: positive(direct_blocks),
            arenas: positive(self.arenas),
            live_blocks: positive(blocks),
            allocations: positive(frees) + positive(blocks),
            frees: positive(frees),
            purges: counters.purges.into_inner(),
            purged: counters.purged_bytes.into_inner(),
            system_calls: counters.system_calls.into_inner(),
        })
    }
}

impl Directory {
    pub(super) fn class(&self, memory: &impl Memory, index: usize) -> Option<ClassLayout> {
        let offset = index % CLASSES * size_of::<ClassLayout>();
        memory.at(self.classes.addr() as u64, offset as u32)
    }
}
