//! The fast paths' instruction counts may not grow.
//!
//! Each budget is the count of `benches/run count -a tapmalloc`, rounded up. Lower it
//! when the count falls; raise it only for a reason that the commit gives.

use crate::{scratch, series};

/// The interface, the operation and its budget on x86-64.
const BUDGETS: &[(&str, &str, f64)] = &[
    ("c", "malloc", 39.0),
    ("c", "malloc-batch", 39.0),
    ("c", "calloc", 55.0),
    ("c", "new", 40.0),
    ("rust", "rust-alloc", 27.0),
];

#[test]
#[cfg_attr(not(target_arch = "x86_64"), ignore = "the budgets are for x86-64")]
fn fast_paths_stay_within_their_budgets() {
    let (ran, series) = series(&scratch("count.json"), "count --allocators=tapmalloc");
    let mut over = Vec::new();
    for &(interface, operation, budget) in BUDGETS {
        let mut all = series.as_array().unwrap().iter();
        let counts = all.find(|one| one["name"] == interface).unwrap();
        let count = counts["samples"]["tapmalloc"][0][operation]
            .as_f64()
            .unwrap();
        if count > budget {
            over.push(format!("{operation}: {count:.2}, over {budget}"));
        }
    }
    assert!(over.is_empty(), "{}\n\n{}", over.join("\n"), ran.stdout);
}
