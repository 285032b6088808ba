//! The pool over a byte buffer, against a model of what it has handed out.

mod damage;
mod model;

use std::vec::Vec;

use proptest::collection::vec;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use self::model::{Model, PAGE, Place};
use super::header::{HEADER, MINIMUM};
use super::{Chunk, ChunkLayout, SEGMENT_OVERHEAD};

#[derive(Clone, Debug)]
enum Operation {
    /// Bytes, the power of two to align to, and whether to zero.
    Allocate(usize, u32, bool, Place),
    Tile(u32, Place),
    /// The bytes in each of at most so many chunks.
    Row(usize, usize),
    /// So many pages past where a chunk of these bytes would end.
    Prefault(usize, usize),
    Free(usize),
    /// From which chunk on, how many, and whether downwards.
    FreeAll(usize, usize, bool),
    Resize(usize, usize),
    Grow(usize, Place),
    CutTop(usize),
    CutEmptySegment,
    Lend,
    /// Which loan, and how many of its dirty bytes stay so.
    Restore(usize, usize),
}

fn bytes() -> impl Strategy<Value = usize> {
    prop_oneof![3 => 0..100_usize, 3 => 0..2000_usize, 2 => 0..20_000_usize, 1 => 0..300_000_usize]
}

fn operation() -> impl Strategy<Value = Operation> {
    use Operation::*;
    let place = || prop_oneof![Just(Place::Main), Just(Place::Apart)];
    let power = prop_oneof![3 => Just(4), 1 => 0..15_u32];
    let which = any::<usize>;
    let in_batches = prop_oneof![
        (which(), 0..12_usize, any::<bool>()).prop_map(|(a, b, c)| FreeAll(a, b, c)),
        (bytes(), 0..12_usize).prop_map(|(bytes, most)| Row(bytes, most)),
        (bytes(), 0..64_usize).prop_map(|(bytes, pages)| Prefault(bytes, pages)),
    ];
    prop_oneof![
        10 => (bytes(), power, any::<bool>(), place()).prop_map(|(a, b, c, d)| Allocate(a, b, c, d)),
        2 => (12..=16_u32, place()).prop_map(|(power, place)| Tile(power, place)),
        11 => which().prop_map(Free),
        3 => in_batches,
        4 => (which(), bytes()).prop_map(|(which, bytes)| Resize(which, bytes)),
        1 => (1..100_usize, place()).prop_map(|(pages, place)| Grow(pages, place)),
        1 => bytes().prop_map(CutTop),
        1 => Just(CutEmptySegment),
        2 => Just(Lend),
        2 => (which(), prop_oneof![Just(0), bytes()]).prop_map(|(which, kept)| Restore(which, kept)),
    ]
}

fn apply(model: &mut Model, operation: Operation) {
    match operation {
        Operation::Allocate(bytes, power, zeroed, place) => {
            model.allocate(bytes, 1 << power, zeroed, place);
        }
        Operation::Tile(power, place) => model.tile(1 << power, place),
        Operation::Free(which) => model.free_any(which),
        Operation::FreeAll(which, count, downwards) => model.free_all(which, count, downwards),
        Operation::Row(bytes, most) => model.row(bytes, most),
        Operation::Prefault(bytes, pages) => model.prefault(bytes, pages * PAGE),
        Operation::Resize(which, bytes) => model.resize(which, bytes),
        Operation::Grow(pages, place) => model.grow(pages * PAGE, place),
        Operation::CutTop(keep) => model.cut_top(keep),
        Operation::CutEmptySegment => _ = model.cut_empty_segment(),
        Operation::Lend => _ = model.lend(),
        Operation::Restore(which, kept) => model.restore(which, kept),
    }
}

/// Makes a free chunk of each size, with blocks in use between them.
fn make_holes(model: &mut Model, sizes: &[usize]) -> Vec<(Chunk, usize)> {
    model.grow(sizes.iter().map(|size| size + 256).sum(), Place::Main);
    let mut allocate = |bytes| model.allocate(bytes, HEADER, false, Place::Main);
    let holes = sizes.iter().map(|&size| (allocate(size), allocate(0)).0);
    let holes: Vec<_> = holes.map(|hole| (hole, hole.size())).collect();
    holes.iter().for_each(|&(hole, _)| model.free(hole));
    holes
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 150,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn any_operations_agree_with_the_model(operations in vec(operation(), 1..300)) {
        let mut model = Model::new();
        for operation in operations {
            apply(&mut model, operation);
            model.check();
        }
        model.wind_down();
    }

    /// Free lists are 1/32 apart, and the search may pass over the layout's own.
    #[test]
    fn the_fit_is_close_to_the_best(sizes in vec(bytes(), 1..60), wanted in bytes()) {
        let mut model = Model::new();
        let holes = make_holes(&mut model, &sizes);
        let need = Chunk::size_for(wanted);
        let sure = if need < 1024 { need } else { need + need / 32 };
        let best = holes.iter().map(|hole| hole.1).filter(|&size| size >= sure).min();
        if let Some(best) = best {
            let chunk = model.allocate(wanted, HEADER, false, Place::Main);
            let taken = holes.iter().find(|hole| hole.0 == chunk).map(|hole| hole.1);
            prop_assert!(taken.is_some_and(|size| size <= best + best / 32), "{taken:?} for {best}");
        }
    }
}

#[test]
fn a_chunk_is_the_least_that_holds_its_block() {
    let mut model = Model::new();
    for bytes in 0..3000 {
        let chunk = model.allocate(bytes, HEADER, false, Place::Main);
        let spare = chunk.usable() - bytes;
        assert!(spare < HEADER || chunk.size() == MINIMUM, "{bytes}");
        model.free(chunk);
    }
}

#[test]
fn tiles_follow_each_other_without_a_gap() {
    let (mut model, size) = (Model::new(), 16 << 10);
    model.grow(20 * size, Place::Main);
    (0..16).for_each(|_| model.tile(size, Place::Main));
    let tiles = model.addresses();
    assert!(tiles.windows(2).all(|pair| pair[1] - pair[0] == size));
}

#[test]
fn dirty_memory_is_used_before_clean() {
    let mut model = Model::new();
    let holes = make_holes(&mut model, &[50_000]);
    // This clean segment is the better fit.
    model.grow(30_000, Place::Apart);
    let chunk = model.allocate(20_000, HEADER, false, Place::Main);
    assert_eq!(chunk, holes[0].0);
}

#[test]
fn only_dirt_that_lay_idle_all_along_counts_as_unused() {
    let mut model = Model::new();
    make_holes(&mut model, &[100_000]);
    assert_eq!(model.pool.take_unused(), 0);
    let chunk = model.allocate(60_000, HEADER, false, Place::Main);
    let idle = model.pool.totals().dirty;
    model.free(chunk);
    assert_eq!(model.pool.take_unused(), idle);
    assert_eq!(model.pool.take_unused(), model.pool.totals().dirty);
}

/// The heap grows a pool until a layout is served, so a miss here would make it grow for ever.
#[test]
fn a_new_segment_is_found_behind_many_chunks_that_do_not_fit() {
    let (mut model, align) = (Model::new(), 64 * PAGE);
    model.grow(PAGE, Place::Main);
    let layout = ChunkLayout::block(66 * PAGE, align).unwrap();
    for pages in (0..24).map(|index| 67 + index / 4 * 2) {
        model.grow_at(pages * PAGE, |address| address % align == PAGE);
    }
    assert!(model.pool.allocate(layout, 0).is_none());
    model.grow(layout.worst_case() + SEGMENT_OVERHEAD, Place::Apart);
    assert!(model.pool.allocate(layout, 0).is_some());
}

#[test]
fn a_small_chunk_comes_from_the_dirty_part_of_a_large_hole() {
    let mut model = Model::new();
    let [purged, dirty, _] =
        [1 << 20, 64 << 10, 0].map(|bytes| model.allocate(bytes, HEADER, false, Place::Main));
    model.free(purged);
    while model.lend() {
        model.restore(0, 0);
    }
    model.free(dirty);
    assert_eq!(model.allocate(20_000, HEADER, false, Place::Main), dirty);
    model.check();
}
