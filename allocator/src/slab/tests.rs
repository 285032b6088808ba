//! Size classes and slab geometry, exhaustively; and pools against a model of the blocks out.

mod bench;

use std::collections::BTreeSet;
use std::vec::Vec;

use proptest::collection::vec;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use self::bench::Bench;
use super::class::{ALIGNED_FROM, CLASS_LIMIT, GRANULE, SMALL_LIMIT, STEP};
use super::run::WINDOW;
use super::{Block, SizeClass};
use crate::chunk::HEADER;

fn small_classes() -> impl Iterator<Item = SizeClass> {
    SizeClass::all().filter(|class| class.is_small())
}

#[test]
fn each_size_has_the_least_class_that_holds_it() {
    for size in 0..=CLASS_LIMIT {
        let class = SizeClass::of(size).unwrap();
        assert!(class.size() >= size && class.size().is_multiple_of(HEADER));
        let before = SizeClass::from_index(class.index() - 1);
        assert!(before.is_none_or(|before| before.size() < size), "{size}");
        assert_eq!(class.is_small(), size <= SMALL_LIMIT);
        assert!(class.size() - size <= STEP.max(size / 8), "{size}");
    }
    assert_eq!(SizeClass::of(CLASS_LIMIT + 1), None);
    assert_eq!(SizeClass::of(usize::MAX), None);
}

#[test]
fn classes_are_numbered_without_gaps() {
    for (index, class) in (1..).zip(SizeClass::all()) {
        assert_eq!(SizeClass::from_index(index), Some(class));
        let of = if index < SizeClass::MEDIUM_END {
            SizeClass::of
        } else {
            SizeClass::aligned
        };
        assert_eq!(of(class.size()), Some(class));
    }
    assert_eq!(SizeClass::all().count() + 1, SizeClass::END);
    assert_eq!(small_classes().count() + 1, SizeClass::SMALL_END);
    assert_eq!(SizeClass::from_index(0), None);
    assert_eq!(SizeClass::from_index(SizeClass::END), None);
}

#[test]
fn blocks_fill_their_slab_and_are_aligned_as_far_as_their_size() {
    for class in small_classes() {
        let (geometry, size) = (class.geometry(), class.size());
        let (bytes, first) = (geometry.bytes as usize, geometry.first as usize);
        assert_eq!(geometry.block as usize, size);
        assert!(bytes.is_power_of_two() && bytes.is_multiple_of(GRANULE));
        assert!(first >= HEADER && first <= bytes / 16, "{size}");
        assert!(first + usize::from(geometry.capacity) * size <= bytes);
        assert!(first.trailing_zeros() >= size.trailing_zeros(), "{size}");
    }
}

#[test]
fn only_the_start_of_a_block_has_an_index() {
    for class in small_classes() {
        let (geometry, size) = (class.geometry(), class.size());
        for offset in 0..geometry.bytes as usize {
            let past = offset.checked_sub(geometry.first as usize);
            let expected = past.filter(|past| past % size == 0).map(|past| past / size);
            assert_eq!(geometry.index_at(0x7fff_fff0_0000 + offset), expected);
        }
    }
}

#[test]
fn a_slab_of_any_class_hands_out_each_block_once_and_then_retires() {
    let mut bench = Bench::new();
    for class in small_classes() {
        let capacity = usize::from(class.geometry().capacity);
        for batch in [1, 7, 64, capacity] {
            let blocks = (0..capacity).step_by(batch);
            blocks.for_each(|done| bench.take(0, class, batch.min(capacity - done)));
            assert_eq!((bench.slabs(), bench.available(0, class)), (1, 0));
            assert!(bench.out(class).is_sorted());
            bench.check();
            bench.give(0, class, |_| true);
            assert_eq!(bench.slabs(), 0);
            bench.check();
        }
    }
}

#[test]
fn freed_blocks_are_used_again_before_a_new_slab() {
    let (mut bench, class) = (Bench::new(), SizeClass::of(48).unwrap());
    let count = 3 * usize::from(class.geometry().capacity);
    bench.take(0, class, count);
    let before: BTreeSet<_> = bench.out(class).iter().copied().collect();
    bench.give(0, class, |index| index % 3 == 0);
    bench.take(0, class, count / 3);
    assert_eq!(before, bench.out(class).iter().copied().collect());
}

#[test]
fn the_fullest_slab_is_refilled_from_first() {
    let (mut bench, class) = (Bench::new(), SizeClass::of(48).unwrap());
    let capacity = usize::from(class.geometry().capacity);
    bench.take(0, class, 2 * capacity);
    let last = *bench.out(class).last().unwrap();
    bench.give(0, class, |index| (1..capacity).contains(&index));
    bench.give(0, class, |index| index == capacity);
    bench.take(0, class, 1);
    assert_eq!(bench.out(class).last(), Some(&last));
}

#[test]
fn each_survivor_of_a_run_keeps_one_page() {
    let (mut bench, class) = (Bench::new(), SizeClass::of(128).unwrap());
    let capacity = usize::from(class.geometry().capacity);
    // The bench's memory may start anywhere, so some slabs lie before the window that is looked at.
    bench.take(0, class, 300 * capacity);
    let window = bench.out(class)[0].addr().get().next_multiple_of(WINDOW);
    let places = [0, 3, 4, 9].map(|slab| window + slab * GRANULE + 3 * 4096);
    let survives = |block: &Block| places.contains(&block.addr().get());
    let doomed: Vec<_> = bench
        .out(class)
        .iter()
        .map(|block| !survives(block))
        .collect();
    bench.give(0, class, |index| doomed[index]);
    bench.purge_chunks();
    assert_eq!(
        bench.lend(0),
        Some(10 * 4 - 4 - 1),
        "all but the survivors' and one header's"
    );
    assert_eq!(bench.available(0, class), 0);
    bench.restore();
    bench.check();
    assert_eq!((bench.lend(0), bench.free_gaps()), (None, 6 * GRANULE));
    bench.give(0, class, |_| true);
    bench.check();
}

#[test]
fn an_aligned_class_is_aligned_as_far_as_the_size_that_it_serves() {
    let mut bench = Bench::new();
    for size in (ALIGNED_FROM..=CLASS_LIMIT).step_by(ALIGNED_FROM) {
        let class = SizeClass::aligned(size).unwrap();
        assert!((size..=size + ALIGNED_FROM).contains(&class.size()));
        bench.take(0, class, 70);
        let is_aligned = |block: &Block| block.addr().trailing_zeros() >= size.trailing_zeros();
        assert!(bench.out(class).iter().all(is_aligned), "{size}");
        bench.check();
        bench.give(0, class, |_| true);
    }
    assert_eq!(
        [0, 3000, CLASS_LIMIT + ALIGNED_FROM].map(SizeClass::aligned),
        [None; 3]
    );
}

#[test]
fn the_checker_reports_damage_to_a_descriptor() {
    let (mut bench, class) = (Bench::new(), SizeClass::of(STEP).unwrap());
    bench.take(0, class, 100);
    let descriptor = bench.descriptor_of(bench.out(class)[0]).address();
    for word in 0..size_of::<super::Descriptor>() / size_of::<u64>() {
        // SAFETY: the word is in the descriptor, and only the checker sees it changed.
        unsafe {
            let word = descriptor.cast::<u64>().add(word);
            let saved = word.read();
            // A link must lead somewhere, so this one leads back to the descriptor.
            word.write(descriptor.addr().get() as u64);
            assert!(bench.try_check().is_err(), "{word:?} of {descriptor:?}");
            word.write(saved);
        }
        bench.check();
    }
}

#[derive(Clone, Debug)]
enum Operation {
    Take(usize),
    /// Gives back the blocks whose place, modulo 64, is a bit of this; after a shuffle if not 0.
    Give(u64, usize),
    Lend,
    Restore,
    PurgeChunks,
    FreeGaps,
}

fn operation() -> impl Strategy<Value = Operation> {
    let mask = prop_oneof![any::<u64>(), Just(u64::MAX), Just(u64::MAX << 1), Just(1)];
    let stride = prop_oneof![Just(0), 1..1000_usize];
    prop_oneof![
        4 => prop_oneof![0..10_usize, 0..700_usize].prop_map(Operation::Take),
        4 => (mask, stride).prop_map(|(mask, stride)| Operation::Give(mask, stride)),
        3 => Just(Operation::Lend),
        2 => Just(Operation::Restore),
        2 => Just(Operation::PurgeChunks),
        1 => Just(Operation::FreeGaps),
    ]
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 100,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn any_batches_through_two_pools_agree_with_the_model(
        sizes in [1..=64_usize, 1..=SMALL_LIMIT],
        steps in vec((0..2_usize, 0..2_usize, operation()), 1..90),
    ) {
        let (mut bench, classes) = (Bench::new(), sizes.map(|size| SizeClass::of(size).unwrap()));
        for (pool, which, operation) in steps {
            let class = classes[which];
            match operation {
                Operation::Take(count) => bench.take(pool, class, count),
                Operation::Give(mask, stride) => {
                    bench.shuffle(class, stride);
                    bench.give(pool, class, |index| mask >> (index % 64) & 1 == 1);
                }
                Operation::Lend => _ = bench.lend(pool),
                Operation::Restore => bench.restore(),
                Operation::PurgeChunks => bench.purge_chunks(),
                Operation::FreeGaps => _ = bench.free_gaps(),
            }
            bench.check();
        }
        for class in classes {
            (0..2).for_each(|pool| bench.give(pool, class, |_| true));
        }
        bench.restore();
        bench.check();
        prop_assert_eq!(bench.slabs(), 0);
    }
}
