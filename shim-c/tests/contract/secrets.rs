//! Where the heap lies, and how its headers are sealed, cannot be guessed.

use std::collections::BTreeSet;

use tapmalloc_harness::Allocator;

use crate::support::{case, passes};

/// A block's address, the address of the kernel's random bytes, and seals, from each of some runs.
fn layouts(name: &str, runs: usize) -> Option<Vec<[usize; 3]>> {
    let run = case("secrets.c", name).on(Allocator::Tapmalloc);
    let layout = |_| {
        let line = passes(run.clone())?.stdout;
        let mut numbers = line.split_whitespace().map(|word| word.parse().unwrap());
        Some([(); 3].map(|()| numbers.next().unwrap()))
    };
    (0..runs).map(layout).collect()
}

#[test]
#[cfg_attr(
    not(target_arch = "x86_64"),
    ignore = "the count of bits is for x86-64"
)]
fn the_heap_is_as_random_as_the_kernels_mappings() {
    let layouts = layouts("print_layout", 48).unwrap();
    let varying = (layouts.iter()).fold(0, |bits, layout| bits | layout[0] ^ layouts[0][0]);
    assert_eq!(
        varying >> 16 & ((1 << 28) - 1),
        (1 << 28) - 1,
        "{varying:#x}"
    );
}

#[test]
fn a_debugger_gets_the_same_addresses_and_other_seals() {
    let Some(layouts) = layouts("print_layout_without_randomisation", 4) else {
        return;
    };
    let distinct = |field: usize| BTreeSet::from_iter(layouts.iter().map(|it| it[field])).len();
    assert_eq!([distinct(0), distinct(1)], [1, 1]);
    assert!(distinct(2) > 1, "the seals follow from the addresses");
}
