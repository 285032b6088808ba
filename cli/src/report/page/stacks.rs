//! What each stack cost in the whole run.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use super::ledger::{Ledger, greatest_share};
use super::tree::Tree;
use crate::analysis::Cost;
use crate::report::run::Costs;
use crate::units::whole;

/// In the order of the page's `MEASURES`.
fn measures(cost: &Cost) -> [f64; 6] {
    [
        cost.peak.bytes,
        cost.leaked.bytes,
        cost.allocated.bytes,
        cost.allocated.blocks,
        cost.temporary.blocks,
        cost.lost.bytes + cost.indirect.bytes,
    ]
}

/// Whether the last measure has anything to show.
pub fn has_lost(costs: &Costs) -> bool {
    costs
        .values()
        .any(|cost| cost.lost.bytes + cost.indirect.bytes > 0.0)
}

/// Each stack's greatest share of any measure, where a cost below zero counts by its size.
pub fn shares(costs: &Costs) -> impl Iterator<Item = (u32, f64)> {
    let wholes = costs.values().map(measures).fold([0.0; 6], |sums, parts| {
        std::array::from_fn(|index| sums[index] + parts[index].abs())
    });
    (costs.iter()).map(move |(&stack, cost)| (stack, greatest_share(measures(cost), wholes)))
}

/// Rows of a node and its measures.
pub fn to_json(costs: &Costs, tree: &mut Tree<'_>, with_lost: bool) -> Value {
    let mut by_node = BTreeMap::<u32, Cost>::new();
    for (&stack, &cost) in BTreeMap::from_iter(costs) {
        *by_node.entry(tree.node(stack)).or_default() += cost;
    }
    let count = if with_lost { 6 } else { 5 };
    let row = |(node, cost): (&u32, &Cost)| json!([node, measures(cost).map(whole)[..count]]);
    by_node.iter().map(row).collect()
}

/// The costs of one process, from its ledger. A leak that `of_all` lacks was suppressed.
pub fn of_process(ledger: &Ledger, of_all: &Costs) -> Costs {
    let mut costs = Costs::default();
    for (key, cell) in ledger.totals() {
        let cost = costs.entry(key.stack).or_default();
        cost.peak.bytes += cell.at_highest;
        cost.allocated.bytes += cell.bytes;
        cost.allocated.blocks += cell.calls;
        cost.temporary.blocks += cell.temporary;
        if (of_all.get(&key.stack)).is_some_and(|cost| cost.leaked.bytes > 0.0) {
            cost.leaked.bytes += cell.grown;
        }
    }
    costs
}
