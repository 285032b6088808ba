//! Reads any bytes as a script of heap operations, and runs it against a shadow of the heap.
//!
//! The property tests give it seeded bytes, and the fuzz target those of the fuzzer.

use std::collections::BTreeMap;
use std::thread;

use tapmalloc::internal::{c, libc};

use crate::block::{Block, Call};

/// Nothing more is allocated while this many bytes or blocks are live.
const MOST_BYTES: usize = 24 << 20;
const MOST_BLOCKS: usize = 20_000;
/// How many threads a script may have waiting for each other.
const MOST_THREADS: usize = 4;

/// The choices of a run. Past their end, all are 0.
pub struct Script<'a>(pub &'a [u8]);

impl Script<'_> {
    pub fn is_over(&self) -> bool {
        self.0.is_empty()
    }

    /// A number below `bound`, which is not 0.
    pub fn below(&mut self, bound: usize) -> usize {
        let width = (bound - 1)
            .checked_ilog2()
            .map_or(0, |bit| bit as usize / 8 + 1);
        let (bytes, rest) = self.0.split_at(width.min(self.0.len()));
        self.0 = rest;
        (bytes.iter()).fold(0, |number, &byte| number << 8 | usize::from(byte)) % bound
    }

    fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
        choices[self.below(choices.len())]
    }

    fn size(&mut self) -> usize {
        match self.below(64) {
            0..16 => self.below(128),
            16..32 => self.below(1100),
            32..44 => self.below(8 << 10),
            44..52 => self.below(70 << 10),
            // Classes, routes and pages all change near a power of two.
            52..60 => ((1_usize << self.below(19)) + 24).saturating_sub(self.below(112)),
            60..63 => self.below(400 << 10),
            _ => self.below(3 << 20),
        }
    }

    fn align(&mut self) -> usize {
        let powers = self.pick(&[5, 5, 5, 5, 9, 9, 14, 23]);
        1 << self.below(powers)
    }

    fn call(&mut self) -> Call {
        use Call::*;
        self.pick(&[
            Alloc,
            Alloc,
            AllocZeroed,
            Malloc,
            Malloc,
            Calloc,
            Memalign,
            PosixMemalign,
        ])
    }

    /// A size that no machine has, near those at which arithmetic wraps.
    fn impossible_size(&mut self) -> usize {
        let edge = self.pick(&[usize::MAX, isize::MAX as usize, 1 << 62]);
        let distance = self.pick(&[1, 16, 4096]) * self.below(40);
        edge - distance
    }
}

#[derive(Default)]
pub struct Driver {
    /// Other code uses the heap meanwhile, so its figures say nothing about this driver's blocks.
    pub shares_heap: bool,
    /// The script may call `mallopt`, which cannot be undone.
    pub tunes: bool,
    /// For an event handler, which must not.
    pub starts_no_thread: bool,
    blocks: Vec<Block>,
    /// The end of each block, by its start.
    extents: BTreeMap<usize, usize>,
    bytes: usize,
    threads: usize,
}

impl Driver {
    /// Runs all of `script`, frees what is left, and checks that the heap has lost nothing.
    pub fn run(&mut self, mut script: Script<'_>) {
        while !script.is_over() {
            self.step(&mut script);
        }
        self.inspect();
        while self.take(0).is_some() {}
        if !self.shares_heap {
            assert_nothing_is_left();
        }
    }

    pub fn step(&mut self, script: &mut Script<'_>) {
        match script.below(256) {
            0..80 => self.allocate(script.call(), script.size(), script.align()),
            80..86 => self.allocate_many(script),
            86..160 => drop(self.take(script.below(1 << 16))),
            160..176 => drop(self.take(self.blocks.len().wrapping_sub(1))),
            176..184 => self.free_many(script),
            184 if script.below(4) == 0 => self.fragment(script),
            184..236 => self.reallocate(script),
            236..244 => self.on_new_thread(script),
            244..247 => _ = c::malloc_trim(script.pick(&[0, 0, 100 << 10, usize::MAX])),
            247..249 => self.ask_too_much(script),
            249..251 if self.tunes => tune(script),
            _ => self.check(),
        }
    }

    /// Adopts `block`, which must overlap no other.
    pub fn put(&mut self, block: Block) {
        let extent = block.addresses();
        let before = self.extents.range(..extent.end).next_back();
        let apart = before.is_none_or(|(_, &end)| end <= extent.start);
        assert!(apart, "{block:?} overlaps {before:x?}");
        self.extents.insert(extent.start, extent.end);
        self.bytes += block.size();
        self.blocks.push(block);
    }

    /// Gives up a block, if there is any.
    pub fn take(&mut self, which: usize) -> Option<Block> {
        let block = self
            .blocks
            .swap_remove(which.checked_rem(self.blocks.len())?);
        self.extents.remove(&block.addresses().start);
        self.bytes -= block.size();
        Some(block)
    }

    fn allocate(&mut self, call: Call, size: usize, align: usize) {
        if self.bytes < MOST_BYTES && self.blocks.len() < MOST_BLOCKS {
            self.put(Block::new(call, size, align).expect("there is memory"));
        }
    }

    /// Enough of one size to fill cache bins, transfer caches and slabs.
    fn allocate_many(&mut self, script: &mut Script<'_>) {
        let (call, size) = (script.call(), script.size());
        let count = script.below(1200).min((1 << 20) / (size + 1));
        (0..count).for_each(|_| self.allocate(call, size, 8));
    }

    /// Leaves megabytes of slabs nearly empty, and then asks for sizes that their blocks could serve.
    pub fn fragment(&mut self, script: &mut Script<'_>) {
        let (size, first) = (256 + script.below(768), self.blocks.len());
        (0..(3 << 20) / size).for_each(|_| self.allocate(Call::Malloc, size, 8));
        for which in (first..self.blocks.len())
            .rev()
            .filter(|which| which % 15 != 0)
        {
            self.take(which);
        }
        for _ in 0..script.below(256) {
            let wanted = size - script.below(size / 2);
            self.allocate(script.call(), wanted, 1 << script.below(9));
        }
    }

    /// Frees the newest blocks, or every few of them.
    fn free_many(&mut self, script: &mut Script<'_>) {
        let (count, stride) = (script.below(2000), script.pick(&[1, 1, 2, 7]));
        for which in (0..self.blocks.len()).rev().step_by(stride).take(count) {
            self.take(which);
        }
    }

    fn reallocate(&mut self, script: &mut Script<'_>) {
        let newest = self.blocks.len().wrapping_sub(1);
        let which = if script.below(2) == 0 {
            newest
        } else {
            script.below(1 << 16)
        };
        let Some(mut block) = self.take(which) else {
            return;
        };
        let size = match script.below(6) {
            0 => block.size() + script.below(256),
            1 => block.size().saturating_sub(script.below(256)),
            2 => (block.size() + block.size() / 2).min(6 << 20),
            3 => block.size() / 2,
            _ => script.size(),
        };
        assert!(block.reallocate(size), "there is memory");
        if script.below(8) == 0 {
            block.claim_all();
        }
        self.put(block);
    }

    /// Goes on in a thread that soon exits, while this one keeps its arena and its cache.
    fn on_new_thread(&mut self, script: &mut Script<'_>) {
        if self.threads < MOST_THREADS && !self.starts_no_thread {
            self.threads += 1;
            let steps = script.below(32);
            let work = || (0..steps).for_each(|_| self.step(script));
            // Unlike the end of a scope, joining waits for the thread's destructors.
            thread::scope(|scope| scope.spawn(work).join()).unwrap();
            self.threads -= 1;
        }
    }

    fn ask_too_much(&mut self, script: &mut Script<'_>) {
        let (call, size) = (script.call(), script.impossible_size());
        assert!(Block::new(call, size, script.align()).is_none());
        assert!(Block::new(Call::Memalign, script.size(), 1 << (60 + script.below(4))).is_none());
        if let Some(mut block) = self.take(script.below(1 << 16)) {
            assert!(!block.reallocate(size));
            self.put(block);
        }
    }

    fn check(&self) {
        tapmalloc::check().unwrap();
        let (stats, info) = (tapmalloc::stats(), c::mallinfo2());
        if !self.shares_heap {
            assert!(stats.in_use >= self.bytes, "{stats:?} with {}", self.bytes);
            let parts = stats.in_use + stats.cached + stats.releasable;
            assert!(parts <= stats.mapped, "{stats:?}");
            assert_eq!(info.uordblks + info.hblkhd, stats.in_use);
        }
    }

    fn inspect(&self) {
        self.check();
        self.blocks.iter().for_each(Block::verify);
    }
}

/// To be called when all blocks are freed and all other threads that had any have exited.
pub fn assert_nothing_is_left() {
    tapmalloc::trim();
    tapmalloc::check().unwrap();
    let stats = tapmalloc::stats();
    let left = (
        stats.in_use,
        stats.cached,
        stats.releasable,
        stats.direct_blocks,
    );
    assert_eq!(left, (0, 0, 0, 0), "{stats:?}");
}

/// Parameters of `mallopt`, each with the values to try. The first is the nearest to the default.
const PARAMETERS: [(libc::c_int, [libc::c_int; 3]); 6] = [
    (libc::M_MMAP_THRESHOLD, [1 << 20, 0, 8 << 20]),
    (libc::M_MMAP_MAX, [1000, 3, 0]),
    (libc::M_TRIM_THRESHOLD, [-1, 200 << 10, 0]),
    (libc::M_TOP_PAD, [0, 1, 3 << 20]),
    (libc::M_PERTURB, [0, 0, 0xa5]),
    (libc::M_ARENA_MAX, [0, 1, 2]),
];

fn tune(script: &mut Script<'_>) {
    let (parameter, values) = script.pick(&PARAMETERS);
    assert_eq!(c::mallopt(parameter, script.pick(&values)), 1);
}

/// Keeps what one script has set from steering the next.
pub fn reset_settings() {
    for (parameter, values) in PARAMETERS {
        c::mallopt(parameter, values[0]);
    }
}
