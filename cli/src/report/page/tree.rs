//! The stacks of one view, as a tree of callers. The page knows a stack by its innermost node.
//!
//! Past a limit, the lightest stacks lose the callers of their call site. So the total of each
//! measure, and of each call site, stays exact.

use rustc_hash::FxHashMap;
use serde_json::{Value, json};

use super::names::Names;
use crate::symbols::Symbols;
use crate::table::Table;

/// The page shows this caller as "lighter stacks".
const LIGHTER: u32 = u32::MAX;
/// A node counts as this many frames of a stack, in the time that a browser takes.
const FRAMES_A_NODE: usize = 10;

pub struct Tree<'a> {
    symbols: &'a Symbols,
    /// Each node is a caller's number and a symbol. Node 0 is the root.
    nodes: Table<(u32, u32)>,
    node_of_stack: FxHashMap<u32, u32>,
    /// For the nodes that end a stack with all its frames.
    stack_of_node: FxHashMap<u32, u32>,
    frames: usize,
}

impl<'a> Tree<'a> {
    /// Takes whole stacks, those with the greatest `shares` first, up to about `most_nodes`.
    pub fn new(symbols: &'a Symbols, shares: FxHashMap<u32, f64>, most_nodes: usize) -> Self {
        let mut tree = Self {
            symbols,
            nodes: Table::default(),
            node_of_stack: FxHashMap::default(),
            stack_of_node: FxHashMap::default(),
            frames: 0,
        };
        for stack in heaviest_first(shares) {
            if tree.size() >= most_nodes {
                break;
            }
            let frames: Vec<_> = symbols.frames(stack).collect();
            tree.frames += frames.len();
            let node = tree.insert(&frames);
            tree.node_of_stack.insert(stack, node);
            tree.stack_of_node.insert(node, stack);
        }
        tree
    }

    pub fn size(&self) -> usize {
        self.nodes.values().len().max(self.frames / FRAMES_A_NODE)
    }

    /// The node of a stack of [`Symbols`].
    pub fn node(&mut self, stack: u32) -> u32 {
        if let Some(&node) = self.node_of_stack.get(&stack) {
            return node;
        }
        let node = self.insert_short(stack);
        self.node_of_stack.insert(stack, node);
        node
    }

    /// The node for the same stack without the callers of its call site.
    pub fn shortened(&mut self, node: u32) -> u32 {
        match self.stack_of_node.get(&node) {
            Some(&stack) => self.insert_short(stack),
            None => node,
        }
    }

    /// The node for stacks of which nothing is kept.
    pub fn nameless(&mut self) -> u32 {
        self.insert(&[LIGHTER])
    }

    /// The wrappers stay, since the page can show them.
    fn insert_short(&mut self, stack: u32) -> u32 {
        let symbols = self.symbols;
        let site = symbols.site(stack);
        let inner = symbols.frames(stack).take_while(|&symbol| symbol != site);
        let kept = inner.filter(|&it| symbols.is_wrapper(it) || !symbols.is_runtime(it));
        self.insert(&kept.chain([site, LIGHTER]).collect::<Vec<_>>())
    }

    /// `frames` are innermost first.
    fn insert(&mut self, frames: &[u32]) -> u32 {
        (frames.iter().rev()).fold(0, |caller, &symbol| self.nodes.number((caller, symbol)))
    }

    pub fn to_json(&self, names: &mut Names<'_>) -> Value {
        let name = |&(caller, symbol): &(u32, u32)| match symbol {
            LIGHTER => (caller, -1),
            _ => (caller, i64::from(names.number(symbol))),
        };
        let (callers, symbols): (Vec<_>, Vec<_>) = self.nodes.values().iter().map(name).unzip();
        json!({"callers": callers, "symbols": symbols})
    }
}

pub fn heaviest_first<T: Ord>(shares: FxHashMap<T, f64>) -> impl Iterator<Item = T> {
    let mut shares: Vec<_> = shares.into_iter().collect();
    shares.sort_by(|left, right| right.1.total_cmp(&left.1).then(left.0.cmp(&right.0)));
    shares.into_iter().map(|(key, _)| key)
}
