//! Ranks call sites, and the stacks under each, for every section of a report.

use std::collections::BTreeMap;

use super::arguments::Arguments;
use super::run::{Costs, Run};
use crate::analysis::{Amount, Cost, Measure};
use crate::symbols::Symbols;

/// All that `text` and `json` lay out.
pub struct Report<'a> {
    pub arguments: &'a Arguments,
    pub run: Run,
    pub symbols: Symbols,
    pub sections: Vec<Section>,
}

pub struct Section {
    /// Its name in JSON.
    pub key: &'static str,
    pub title: &'static str,
    pub measure: Measure,
    pub sites: Ranked<Site>,
}

pub struct Site {
    pub symbol: u32,
    pub stacks: Ranked<u32>,
}

/// The greatest entries, and what the others come to.
pub struct Ranked<T> {
    pub top: Vec<(T, Amount)>,
    pub others: usize,
    pub others_amount: Amount,
}

/// The key and the title of each of the heap's sections.
const HEAP: &[(&str, &str, Measure)] = &[
    ("peak", "Peak consumers", Measure::Peak),
    ("leaks", "Leaks", Measure::Leaked),
    ("calls", "Most calls", Measure::Calls),
    ("temporary", "Temporary allocations", Measure::Temporary),
];
/// The same where a scan has told the leaks apart.
const SCANNED_HEAP: &[(&str, &str, Measure)] = &[
    HEAP[0],
    HEAP[1],
    ("lost", "Lost", Measure::Lost),
    (
        "indirect",
        "Lost through other lost blocks",
        Measure::Indirect,
    ),
    ("reachable", "Still reachable", Measure::Reachable),
    HEAP[2],
    HEAP[3],
];
const DEVICE: &[(&str, &str, Measure)] = &[
    (
        "device_peak",
        "Peak consumers of device memory",
        Measure::Peak,
    ),
    ("device_leaks", "Leaks of device memory", Measure::Leaked),
];
/// The same for a range of time, at whose end the program may still have a use for what is live.
const HEAP_IN_RANGE: &[(&str, &str, Measure)] = &[
    ("growth", "Growth", Measure::Grown),
    HEAP[0],
    ("leaks", "Live at the end", Measure::Leaked),
    HEAP[2],
    HEAP[3],
];
const DEVICE_IN_RANGE: &[(&str, &str, Measure)] = &[
    ("device_growth", "Growth of device memory", Measure::Grown),
    DEVICE[0],
    (
        "device_leaks",
        "Device memory live at the end",
        Measure::Leaked,
    ),
];

/// The cost of each stack of each call site, in an order that depends on the trace alone.
type Sites = BTreeMap<u32, BTreeMap<u32, Cost>>;

pub fn sections(run: &Run, symbols: &Symbols, arguments: &Arguments) -> Vec<Section> {
    let (heap, device) = match run.chosen_range() {
        Some(_) => (HEAP_IN_RANGE, DEVICE_IN_RANGE),
        None if run.is_scanned => (SCANNED_HEAP, DEVICE),
        None => (HEAP, DEVICE),
    };
    let device = (!run.device.is_empty()).then_some((&run.device, device));
    let mut sections = Vec::new();
    for (costs, plan) in [(&run.heap, heap)].into_iter().chain(device) {
        let sites = by_site(costs, symbols, arguments);
        sections.extend(plan.iter().map(|&(key, title, measure)| Section {
            key,
            title,
            measure,
            sites: rank_sites(&sites, measure, arguments),
        }));
    }
    sections
}

fn by_site(costs: &Costs, symbols: &Symbols, arguments: &Arguments) -> Sites {
    let (mut sites, mut first_alike) = (Sites::new(), BTreeMap::new());
    for (&stack, &cost) in BTreeMap::from_iter(costs) {
        // Text names only the library function that a site called, so stacks that part within it
        // would look the same.
        let shown = match arguments.json {
            true => stack,
            false => *first_alike
                .entry(symbols.split_at_site(stack))
                .or_insert(stack),
        };
        let stacks = sites.entry(symbols.site(stack));
        *stacks.or_default().entry(shown).or_default() += cost;
    }
    sites
}

fn rank_sites(sites: &Sites, measure: Measure, arguments: &Arguments) -> Ranked<Site> {
    let sites = sites.iter().map(|(&symbol, stacks)| {
        let stacks = (stacks.iter()).map(|(&stack, cost)| (stack, measure.amount(cost)));
        let total = stacks.clone().map(|(_, amount)| amount).sum();
        let stacks = rank(stacks, measure, arguments.stacks);
        (Site { symbol, stacks }, total)
    });
    rank(sites, measure, arguments.top)
}

/// Orders by size, whichever way it changed, and leaves out what comes to nothing. But in a list of
/// growth, all that grew comes before what shrank.
fn rank<T>(
    entries: impl Iterator<Item = (T, Amount)>,
    measure: Measure,
    limit: usize,
) -> Ranked<T> {
    let counts = |(_, amount): &(T, Amount)| {
        measure.value(amount).abs() >= 0.5 || amount.blocks.abs() >= 0.5
    };
    let mut top: Vec<_> = entries.filter(counts).collect();
    top.sort_by(|(_, left), (_, right)| {
        let (left, right) = (measure.value(left), measure.value(right));
        let shrank = |value| measure == Measure::Grown && value <= 0.0;
        (shrank(left).cmp(&shrank(right))).then(right.abs().total_cmp(&left.abs()))
    });
    let others = top.split_off(limit.min(top.len()));
    Ranked {
        top,
        others: others.len(),
        others_amount: others.iter().map(|(_, amount)| *amount).sum(),
    }
}
