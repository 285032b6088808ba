//! Keeps a page's size within bounds, whatever the length of the run and the number of its stacks.

use rustc_hash::FxHashMap;

use super::ledger::{Key, Ledger};
use super::tree::{Tree, heaviest_first};

/// Steps are joined down to about this many before any stack loses its callers.
const FEW_STEPS: usize = 512;

/// How much a view may hold.
#[derive(Clone, Copy)]
pub struct Budget {
    /// Of its [`Tree`].
    pub nodes: usize,
    /// Of each of its ledgers.
    pub cells: usize,
}

impl Budget {
    /// What a browser takes in within a second.
    pub const FULL: Self = Self {
        nodes: 150_000,
        cells: 500_000,
    };

    pub fn divided(self, parts: usize) -> Self {
        Self {
            nodes: self.nodes / parts,
            cells: self.cells / parts,
        }
    }

    pub fn spend(&mut self, used: Self) {
        self.nodes = self.nodes.saturating_sub(used.nodes);
        self.cells = self.cells.saturating_sub(used.cells);
    }
}

/// Joins steps while there are too many cells and enough steps.
pub fn join_steps(ledger: &mut Ledger, most_cells: usize) {
    while ledger.cell_count() > most_cells && ledger.steps() > FEW_STEPS {
        ledger.halve();
    }
}

/// Joins the lightest stacks by call site, and if that leaves too many cells, the lightest of what
/// remains into one. The keys' stacks are nodes of `tree`.
pub fn join_stacks(ledger: &mut Ledger, most_cells: usize, tree: &mut Tree<'_>) {
    if ledger.cell_count() > most_cells {
        // The other half is for the call sites.
        join_lightest(ledger, most_cells / 2, |node| tree.shortened(node));
    }
    if ledger.cell_count() > most_cells {
        join_lightest(ledger, most_cells, |_| tree.nameless());
    }
}

fn join_lightest(ledger: &mut Ledger, kept_cells: usize, mut shorten: impl FnMut(u32) -> u32) {
    let mut counts = FxHashMap::<Key, usize>::default();
    for (key, _) in ledger.cells() {
        *counts.entry(*key).or_default() += 1;
    }
    let mut cells = 0;
    let new_stack = |key: Key| {
        cells += counts[&key];
        let is_kept = cells <= kept_cells;
        (
            key,
            if is_kept {
                key.stack
            } else {
                shorten(key.stack)
            },
        )
    };
    let stacks: FxHashMap<_, _> = heaviest_first(ledger.shares()).map(new_stack).collect();
    *ledger = ledger.regrouped(|key| Key {
        stack: stacks[&key],
        ..key
    });
}
