//! Seeded scripts under each kind of setting, and the edges that chance would seldom meet.

use std::ptr;

use tapmalloc::internal::{c, libc};

use crate::block::{Block, Call};
use crate::driver::{Driver, Script, assert_nothing_is_left, reset_settings};
use crate::seeded;

fn run_scripts(first_seed: u64, tunes: bool) {
    for seed in first_seed..first_seed + 3 {
        let mut driver = Driver::default();
        driver.tunes = tunes;
        driver.run(Script(&seeded(seed, 12_000)));
        if tunes {
            reset_settings();
        }
    }
}

/// Rust frees by size alone, so a block must be in the right class after any `realloc`.
fn reallocate_across_every_edge() {
    let edges = [16, 32, 1024, 1152, 64 << 10, 1 << 20];
    let sizes = || {
        edges
            .into_iter()
            .flat_map(|edge| [edge - 15, edge, edge + 1])
    };
    for (call, align) in [
        (Call::Alloc, 1),
        (Call::Alloc, 64),
        (Call::Alloc, 1 << 17),
        (Call::Malloc, 16),
    ] {
        for from in sizes() {
            for to in sizes() {
                let mut block = Block::new(call, from, align).unwrap();
                assert!(block.reallocate(to));
            }
            tapmalloc::check().unwrap();
        }
    }
    assert_nothing_is_left();
}

fn allocate_every_small_size_and_alignment() {
    for power in 0..=13 {
        let mut driver = Driver::default();
        for size in (0..1100).step_by(1 + power) {
            for call in [Call::AllocZeroed, Call::Memalign] {
                driver.put(Block::new(call, size, 1 << power).unwrap());
            }
        }
        driver.run(Script(&[]));
    }
}

/// A class may then be served with another's blocks, which Rust frees by the size it asked for.
fn use_fragmented_slabs() {
    for seed in 700..712 {
        let (bytes, mut driver) = (seeded(seed, 2500), Driver::default());
        let mut script = Script(&bytes);
        driver.fragment(&mut script);
        driver.run(script);
    }
}

/// Sizes past 32 bits, over more than one leaf of the page map. Only their ends are touched.
fn use_gigabytes() {
    const SIZE: usize = (4 << 30) + 12_345;
    for (align, shrunk) in [(16, SIZE - (1 << 20)), (1 << 30, 100_000)] {
        let block = c::memalign(align, SIZE).cast::<u8>();
        if block.is_null() {
            return tapmalloc_harness::skip("this machine grants no block of 4 GiB");
        }
        assert!(block.addr().is_multiple_of(align));
        // SAFETY: each access is within the size that the block has at the time.
        unsafe {
            assert!(c::malloc_usable_size(block.cast()) >= SIZE);
            [0, shrunk - 1, SIZE - 1]
                .into_iter()
                .for_each(|at| block.add(at).write(7));
            assert!(tapmalloc::stats().in_use >= SIZE);
            tapmalloc::check().unwrap();
            let block = c::realloc(block.cast(), shrunk).cast::<u8>();
            assert_eq!([block.read(), block.add(shrunk - 1).read()], [7; 2]);
            Block::new(Call::Calloc, 500_000, 16).unwrap();
            c::free(block.cast());
        }
        assert_nothing_is_left();
    }
}

/// Maps a page where the arena would grow next, so that it has to take segments elsewhere.
fn obstruct_the_arena() {
    const STEP: usize = 64 << 10;
    let block = Block::new(Call::Malloc, 100, 16).unwrap();
    let later = (block.addresses().start.next_multiple_of(STEP)..).step_by(STEP);
    let mut later = later.map(ptr::without_provenance_mut);
    let end = later.find(|&address| !c::owns(address)).unwrap();
    let flags = libc::MAP_PRIVATE | libc::MAP_ANONYMOUS;
    // SAFETY: without `MAP_FIXED` nothing is replaced. If the page lands elsewhere, another is there.
    let page = unsafe { libc::mmap(end, STEP, libc::PROT_NONE, flags, -1, 0) };
    assert_ne!(page, libc::MAP_FAILED);
}

isolated! {
    fn scripts_in_an_arena_that_cannot_grow_in_one_piece(TAPMALLOC_ARENA_MAX = "1") {
        obstruct_the_arena();
        run_scripts(800, true);
    }

    fn gigabytes_in_a_direct_map() {
        use_gigabytes();
    }

    fn gigabytes_in_an_arena(TAPMALLOC_MMAP_MAX = "0") {
        use_gigabytes();
    }

    fn fragmented_slabs() {
        use_fragmented_slabs();
    }

    fn fragmented_slabs_with_checks(TAPMALLOC_CHECK = "1") {
        use_fragmented_slabs();
    }

    fn scripts_with_the_defaults() {
        run_scripts(100, false);
    }

    fn scripts_with_checks(TAPMALLOC_CHECK = "1") {
        run_scripts(200, false);
    }

    fn scripts_with_low_thresholds(TAPMALLOC_MMAP_THRESHOLD = "0", TAPMALLOC_TRIM_THRESHOLD = "0") {
        run_scripts(300, false);
    }

    fn scripts_in_one_arena_without_direct_maps(TAPMALLOC_ARENA_MAX = "1", TAPMALLOC_MMAP_MAX = "0") {
        run_scripts(400, false);
    }

    fn scripts_that_change_the_settings() {
        run_scripts(500, true);
    }

    fn scripts_that_change_the_settings_with_checks(TAPMALLOC_CHECK = "1") {
        run_scripts(600, true);
    }

    fn edges_with_the_defaults() {
        allocate_every_small_size_and_alignment();
        reallocate_across_every_edge();
    }

    fn edges_with_checks(TAPMALLOC_CHECK = "1", TAPMALLOC_MMAP_THRESHOLD = "0") {
        allocate_every_small_size_and_alignment();
        reallocate_across_every_edge();
    }

    fn memory_that_was_used_and_partly_purged_is_zeroed(TAPMALLOC_MMAP_MAX = "0") {
        for pad in [0, 5000, 300_000, usize::MAX] {
            for size in [200, 5000, 70_000, 1_500_000] {
                let make = |call| (0..3_000_000 / size).map(move |_| Block::new(call, size, 16));
                let mut blocks: Vec<_> = make(Call::Malloc).collect();
                // The newest keeps the others from joining the top.
                blocks.drain(..blocks.len() - 1);
                c::malloc_trim(pad);
                blocks.extend(make(Call::Calloc));
            }
        }
        assert_nothing_is_left();
    }

    fn the_figures_follow_the_blocks() {
        for size in [48, 1000, 5000, 200_000, 40 << 20] {
            let count = (4_000_000_usize).div_ceil(size);
            let blocks: Vec<_> = (0..count).map(|_| Block::new(Call::Malloc, size, 16)).collect();
            let (stats, bytes) = (tapmalloc::stats(), count * size);
            assert!((bytes..bytes + bytes / 7).contains(&stats.in_use), "{size}: {stats:?}");
            assert_eq!(stats.direct_blocks, usize::from(size > 1 << 20));
            drop(blocks);
            assert_nothing_is_left();
            assert!(tapmalloc::stats().mapped <= 1 << 20);
        }
    }
}
