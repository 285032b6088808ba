//! One of the things that a page can show: a run, one of its processes, or a change between runs.
//!
//! A view is compressed, and the page unpacks it when it is chosen.

use std::collections::BTreeMap;
use std::io::{BufWriter, Write};

use anyhow::Result;
use base64::prelude::{BASE64_STANDARD, Engine};
use flate2::Compression;
use flate2::write::ZlibEncoder;
use rustc_hash::FxHashMap;
use serde_json::{Value, json};

use super::budget::{self, Budget};
use super::history::{History, Reading};
use super::ledger::{Columns, Key, Ledger};
use super::names::Names;
use super::stacks;
use super::tree::Tree;
use crate::report::run::{Costs, Run};

/// The ledgers of sizes and of mappings get this part of the cells that the heap's gets.
const LESSER_PART: usize = 4;

pub struct View {
    pub figures: Value,
    ledgers: BTreeMap<&'static str, Columns>,
    pub used: Budget,
}

impl View {
    /// `costs` are those of the heap and of devices.
    pub fn over_time(
        history: History,
        costs: [&Costs; 2],
        budget: Budget,
        names: &mut Names<'_>,
    ) -> Self {
        let by_stack = |ledger: &Ledger| ledger.regrouped(|key| Key { kind: 0, ..key });
        let lesser = budget.cells / LESSER_PART;
        let mut ledgers = [
            ("heap", by_stack(&history.heap), budget.cells),
            ("device", by_stack(&history.device), budget.cells),
            ("mapped", history.mapped, lesser),
            ("sizes", history.heap, lesser),
        ];
        let over_time = ledgers[..3].iter().flat_map(|(_, it, _)| it.shares());
        let shares = (over_time.map(|(key, share)| (key.stack, share)))
            .chain(costs.into_iter().flat_map(stacks::shares));
        let mut tree = Tree::new(names.symbols, greatest(shares), budget.nodes);

        for (_, ledger, _) in &mut ledgers {
            *ledger = ledger.regrouped(|key| Key {
                stack: tree.node(key.stack),
                ..key
            });
        }
        for (_, ledger, most_cells) in &mut ledgers[..2] {
            budget::join_steps(ledger, *most_cells);
        }
        let stride = (ledgers.iter()).fold(1, |most, (_, ledger, _)| ledger.stride.max(most));
        for (_, ledger, most_cells) in &mut ledgers {
            while ledger.stride < stride {
                ledger.halve();
            }
            budget::join_stacks(ledger, *most_cells, &mut tree);
        }

        let with_lost = stacks::has_lost(costs[0]);
        let [heap, device] = costs.map(|costs| stacks::to_json(costs, &mut tree, with_lost));
        Self {
            figures: json!({
                "step": history.step_length.saturating_mul(stride as u64),
                "resident": readings(&history.resident, stride),
                "costs": {"heap": heap, "device": device},
                "tree": tree.to_json(names),
            }),
            used: Budget {
                nodes: tree.size(),
                cells: ledgers[0].1.cell_count().max(ledgers[1].1.cell_count()),
            },
            ledgers: (ledgers.iter().map(|(name, it, _)| (*name, it.columns()))).collect(),
        }
    }

    /// The stacks that changed most keep their callers.
    pub fn change(new: &Run, old: &Run, names: &mut Names<'_>) -> Self {
        let changes = [(&new.heap, &old.heap), (&new.device, &old.device)].map(|(new, old)| {
            let mut change = new.clone();
            for (&stack, &cost) in old {
                *change.entry(stack).or_default() += -cost;
            }
            change
        });
        let shares = greatest(changes.iter().flat_map(stacks::shares));
        let mut tree = Tree::new(names.symbols, shares, Budget::FULL.nodes);
        let with_lost = new.is_scanned
            && old.is_scanned
            && [&new.heap, &old.heap].into_iter().any(stacks::has_lost);
        let [costs, old_costs] = [new, old].map(|run| {
            let [heap, device] =
                [&run.heap, &run.device].map(|it| stacks::to_json(it, &mut tree, with_lost));
            json!({"heap": heap, "device": device})
        });
        Self {
            figures: json!({"costs": costs, "oldCosts": old_costs, "tree": tree.to_json(names)}),
            ledgers: BTreeMap::new(),
            used: Budget::FULL,
        }
    }

    /// An entry of the page's list of views. The figures and the ledgers are JSON in zlib in Base64.
    pub fn pack(self, id: &str, title: &str) -> Result<Value> {
        let mut packed = ZlibEncoder::new(Vec::new(), Compression::default());
        let mut text = BufWriter::new(&mut packed);
        serde_json::to_writer(&mut text, &(self.figures, self.ledgers))?;
        text.flush()?;
        drop(text);
        let packed = BASE64_STANDARD.encode(packed.finish()?);
        Ok(json!({"id": id, "title": title, "packed": packed}))
    }
}

fn greatest(shares: impl Iterator<Item = (u32, f64)>) -> FxHashMap<u32, f64> {
    let mut greatest = FxHashMap::<u32, f64>::default();
    for (stack, share) in shares {
        let most = greatest.entry(stack).or_default();
        *most = most.max(share);
    }
    greatest
}

/// Rows of a step, its highest reading and whether a gap came before it.
fn readings(readings: &[Reading], stride: usize) -> Value {
    let steps = readings.chunk_by(|left, right| left.step / stride == right.step / stride);
    let row = |step: &[Reading]| {
        let highest = step.iter().map(|reading| reading.bytes).max();
        json!([step[0].step / stride, highest, step[0].after_gap])
    };
    steps.map(row).collect()
}
