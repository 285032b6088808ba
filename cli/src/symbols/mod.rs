//! Turns stacks of addresses into stacks of functions, inlined ones included.
//!
//! Several traces can share one [`Symbols`], and then equal stacks get equal numbers.

mod classify;
pub mod files;
mod resolve;
mod symbol;

use std::collections::BTreeSet;
use std::iter;

use self::resolve::Resolver;
pub use self::symbol::Symbol;
use crate::reader::{Catalog, ModuleFile};
use crate::table::Table;

/// Deeper stacks than this come only from a damaged trace.
const LONGEST_STACK: usize = 4096;

#[derive(Clone, Copy, Default, PartialEq, Eq, Hash)]
struct Node {
    caller: u32,
    symbol: u32,
}

#[derive(Default)]
pub struct Symbols {
    pub table: Table<Symbol>,
    /// Files, lines and folders are dropped, for comparing two builds.
    pub functions_only: bool,
    /// Why some modules have no names.
    pub notes: BTreeSet<String>,
    /// The modules that the symbols came from.
    pub modules: Table<ModuleFile>,
    nodes: Table<Node>,
    /// For each symbol, whether it is a standard library's.
    runtime: Vec<bool>,
    resolver: Resolver,
}

impl Symbols {
    /// Returns a stack of symbols for each of the catalog's stacks, less the allocator's frames.
    pub fn resolve(&mut self, catalog: &Catalog) -> Vec<u32> {
        let files: Vec<_> = (catalog.modules.values().iter())
            .map(|module| {
                self.modules.number(module.clone());
                files::find(module).unwrap_or_else(|note| {
                    self.notes.insert(note);
                    None
                })
            })
            .collect();
        let locations: Vec<Vec<(u32, bool)>> = (catalog.locations.values().iter())
            .map(|location| {
                let (module, file) = (
                    &catalog.modules[location.module],
                    &files[location.module as usize],
                );
                let symbols =
                    self.resolver
                        .outermost_first(module, file.as_deref(), location.address);
                symbols
                    .into_iter()
                    .map(|symbol| self.number(symbol))
                    .collect()
            })
            .collect();

        // A caller comes before its callees, so each stack builds on one that is done.
        let mut stacks = vec![(0, false)];
        for frame in &catalog.stacks.values()[1..] {
            let (mut node, mut in_allocator) = stacks[frame.caller as usize];
            for &(symbol, is_allocator) in &locations[frame.location as usize] {
                in_allocator |= is_allocator;
                if !in_allocator {
                    node = self.nodes.number(Node {
                        caller: node,
                        symbol,
                    });
                }
            }
            stacks.push((node, in_allocator));
        }
        stacks.into_iter().map(|(node, _)| node).collect()
    }

    fn number(&mut self, symbol: Symbol) -> (u32, bool) {
        let (is_allocator, is_runtime) = (symbol.is_allocator(), symbol.is_runtime());
        let number = self.table.number(match self.functions_only {
            true => symbol.lasting_part(),
            false => symbol,
        });
        self.runtime.resize(self.table.values().len(), false);
        self.runtime[number as usize] |= is_runtime;
        (number, is_allocator)
    }

    /// The symbols of a stack from [`Self::resolve`], innermost first.
    pub fn frames(&self, stack: u32) -> impl Iterator<Item = u32> + Clone {
        let nodes = iter::successors(Some(stack), |&node| Some(self.nodes[node].caller));
        nodes
            .take_while(|&node| node != 0)
            .take(LONGEST_STACK)
            .map(|node| self.nodes[node].symbol)
    }

    /// Whether the symbol is a standard library's.
    pub fn is_runtime(&self, symbol: u32) -> bool {
        self.runtime.get(symbol as usize) == Some(&true)
    }

    /// How many of the stack's innermost frames lie above its call site: the first frame that is
    /// not in a standard library, or failing that the innermost.
    fn depth_of_site(&self, stack: u32) -> usize {
        self.frames(stack)
            .position(|symbol| !self.runtime[symbol as usize])
            .unwrap_or(0)
    }

    /// The symbol at the stack's call site.
    pub fn site(&self, stack: u32) -> u32 {
        self.nodes[self.split_at_site(stack).0].symbol
    }

    /// The stack from its call site outward, and the library function that the site called.
    pub fn split_at_site(&self, stack: u32) -> (u32, Option<&str>) {
        (0..self.depth_of_site(stack)).fold((stack, None), |(node, _), _| {
            let Node { caller, symbol } = self.nodes[node];
            (caller, Some(&*self.table[symbol].function))
        })
    }
}
