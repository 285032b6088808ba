//! The stacks for the flame graph, as a tree of callers.
//!
//! Past a limit, the lightest stacks lose all frames but their call site. So the total of each
//! measure, and of each call site, stays exact.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use super::sites::Names;
use crate::analysis::Cost;
use crate::report::run::Costs;
use crate::symbols::Symbols;
use crate::table::Table;
use crate::units::whole;

/// What a browser lays out in a fraction of a second: nodes of the tree, and frames of all stacks.
const MOST_NODES: usize = 150_000;
const MOST_FRAMES: usize = 1_500_000;
/// The page shows this caller as "lighter stacks".
const LIGHTER: i64 = -1;

/// In the order of the page's `MEASURES`.
fn measures(cost: &Cost) -> [f64; 5] {
    [
        cost.peak.bytes,
        cost.leaked.bytes,
        cost.allocated.bytes,
        cost.allocated.blocks,
        cost.temporary.blocks,
    ]
}

pub fn to_json(costs: &Costs, symbols: &Symbols, names: &mut Names<'_>) -> Value {
    // Each node is a caller's number and a symbol. Node 0 is the root.
    let mut nodes = Table::<(u32, i64)>::default();
    let mut ends = BTreeMap::<u32, Cost>::new();
    let (mut frames, mut shortened) = (0, 0);
    for stack in heaviest_first(costs) {
        let mut name = |symbol| i64::from(names.number(symbol));
        let path: Vec<_> = if nodes.values().len() < MOST_NODES && frames < MOST_FRAMES {
            symbols.frames(stack).map(name).collect()
        } else {
            shortened += 1;
            vec![name(symbols.site(stack)), LIGHTER]
        };
        frames += path.len();
        let end = (path.iter().rev()).fold(0, |caller, &symbol| nodes.number((caller, symbol)));
        *ends.entry(end).or_default() += costs[&stack];
    }
    let (callers, symbols): (Vec<_>, Vec<_>) = nodes.values().iter().copied().unzip();
    let costs: Vec<_> = (ends.values())
        .map(|cost| measures(cost).map(whole))
        .collect();
    json!({
        "callers": callers,
        "symbols": symbols,
        "ends": ends.keys().collect::<Vec<_>>(),
        "costs": costs,
        "shortened": shortened,
    })
}

/// By the greatest share that a stack has of any measure.
fn heaviest_first(costs: &Costs) -> impl Iterator<Item = u32> {
    let mut total = Cost::default();
    costs.values().for_each(|&cost| total += cost);
    let share = |cost| {
        let pairs = measures(cost).into_iter().zip(measures(&total));
        pairs.fold(0.0, |most, (part, all)| f64::max(most, part / all.max(1.0)))
    };
    let mut stacks: Vec<_> = (costs.iter())
        .map(|(&stack, cost)| (share(cost), stack))
        .collect();
    stacks.sort_by(|left, right| right.0.total_cmp(&left.0).then(left.1.cmp(&right.1)));
    stacks.into_iter().map(|(_, stack)| stack)
}
