//! Ranks call sites, and the stacks under each, for every section of a report.

use rustc_hash::FxHashMap;

use super::{Arguments, Costs, Run};
use crate::analysis::{Amount, Measure};
use crate::symbols::Symbols;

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

pub fn sections(run: &Run, symbols: &Symbols, arguments: &Arguments) -> Vec<Section> {
    let (heap, device) = (by_site(&run.heap, symbols), by_site(&run.device, symbols));
    let mut plan = vec![
        ("peak", "Peak consumers", Measure::Peak, &run.heap, &heap),
        ("leaks", "Leaks", Measure::Leaked, &run.heap, &heap),
        ("calls", "Most calls", Measure::Calls, &run.heap, &heap),
        (
            "temporary",
            "Temporary allocations",
            Measure::Temporary,
            &run.heap,
            &heap,
        ),
    ];
    if !device.is_empty() {
        plan.push((
            "device_peak",
            "Peak consumers of device memory",
            Measure::Peak,
            &run.device,
            &device,
        ));
        plan.push((
            "device_leaks",
            "Leaks of device memory",
            Measure::Leaked,
            &run.device,
            &device,
        ));
    }
    let sections = plan.into_iter().map(|(key, title, measure, costs, sites)| {
        let sites = sites.iter().map(|(symbol, stacks)| {
            let stacks = stacks
                .iter()
                .map(|&stack| (stack, measure.amount(&costs[&stack])));
            let total = sum(stacks.clone().map(|(_, amount)| amount));
            (
                Site {
                    symbol: *symbol,
                    stacks: rank(stacks, measure, arguments.stacks),
                },
                total,
            )
        });
        Section {
            key,
            title,
            measure,
            sites: rank(sites, measure, arguments.top),
        }
    });
    sections.collect()
}

/// The stacks of each call site, all in an order that depends on the trace alone.
fn by_site(costs: &Costs, symbols: &Symbols) -> Vec<(u32, Vec<u32>)> {
    let mut sites = FxHashMap::<u32, Vec<u32>>::default();
    for &stack in costs.keys() {
        let site = symbols.frames(stack).nth(symbols.depth_of_site(stack));
        sites.entry(site.unwrap_or(0)).or_default().push(stack);
    }
    let mut sites: Vec<_> = sites.into_iter().collect();
    sites
        .iter_mut()
        .for_each(|(_, stacks)| stacks.sort_unstable());
    sites.sort_unstable();
    sites
}

/// Orders by size, whichever way it changed, and leaves out what comes to nothing.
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
        measure
            .value(right)
            .abs()
            .total_cmp(&measure.value(left).abs())
    });
    let others = top.split_off(limit.min(top.len()));
    Ranked {
        top,
        others: others.len(),
        others_amount: sum(others.iter().map(|(_, amount)| *amount)),
    }
}

fn sum(amounts: impl Iterator<Item = Amount>) -> Amount {
    let mut total = Amount::default();
    amounts.for_each(|amount| total += amount);
    total
}
