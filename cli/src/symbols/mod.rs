//! Turns stacks of addresses into stacks of functions, inlined ones included.
//!
//! Several traces can share one [`Symbols`], and then equal stacks get equal numbers.

pub mod allocators;
mod builds;
mod classify;
pub mod files;
pub mod libraries;
mod modules;
mod resolve;
mod symbol;
mod wrappers;

use std::collections::BTreeSet;
use std::collections::HashMap;
use std::iter;
use std::path::PathBuf;

pub use self::builds::Build;
use self::resolve::Resolver;
pub use self::symbol::Symbol;
pub use self::wrappers::Wrappers;
use crate::reader::{Catalog, ModuleFile};
use crate::table::Table;

/// Deeper stacks than this come only from a damaged trace.
const LONGEST_STACK: usize = 4096;

#[derive(Clone, Copy, Default, PartialEq, Eq, Hash)]
struct Node {
    caller: u32,
    symbol: u32,
}

/// Whose code a symbol is.
#[derive(Clone, Copy, Default)]
struct Class {
    is_allocator: bool,
    is_runtime: bool,
    is_wrapper: bool,
}

/// Who is charged with a stack.
#[derive(Clone, Copy, Default)]
struct Charge {
    /// The stack from its call site outward, or 0 if it is all standard libraries'.
    site: u32,
    /// The site called a wrapper, so nothing further in can take its place.
    is_final: bool,
}

#[derive(Default)]
pub struct Symbols {
    pub table: Table<Symbol>,
    /// Set it before the first [`Self::resolve`].
    pub wrappers: Wrappers,
    /// The files of those modules that need no search.
    pub known_files: HashMap<ModuleFile, PathBuf>,
    /// Why some modules have no names.
    pub notes: BTreeSet<String>,
    /// The modules that the symbols came from.
    pub modules: Table<ModuleFile>,
    /// Leaves the cache of builds alone, where no later report will want them.
    pub keeps_no_builds: bool,
    /// For each stack of the last catalog, the outermost of the allocator's frames that it lost, or 0.
    allocators: Vec<u32>,
    nodes: Table<Node>,
    /// For each symbol.
    classes: Vec<Class>,
    /// For each node.
    charges: Vec<Charge>,
    resolver: Resolver,
}

impl Symbols {
    /// Returns a stack of symbols for each of the catalog's stacks, less the allocator's frames.
    pub fn resolve(&mut self, catalog: &Catalog) -> Vec<u32> {
        let files: Vec<_> = (catalog.modules.values().iter())
            .map(|module| {
                self.modules.number(module.clone());
                if let Some(file) = self.known_files.get(module) {
                    return Some(file.clone());
                }
                let file = files::find(module).unwrap_or_else(|note| {
                    self.notes.insert(note);
                    None
                })?;
                if file == module.path && !self.keeps_no_builds {
                    files::keep(&file);
                }
                self.notes
                    .extend(files::doubt(module, &file, catalog.unix_end));
                Some(file)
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
        let mut stacks = vec![(0, 0)];
        for frame in &catalog.stacks.values()[1..] {
            let (mut node, mut allocator) = stacks[frame.caller as usize];
            for &(symbol, is_allocator) in &locations[frame.location as usize] {
                match allocator {
                    0 if is_allocator => allocator = symbol,
                    0 => node = self.node(node, symbol),
                    _ => {}
                }
            }
            stacks.push((node, allocator));
        }
        self.allocators = stacks.iter().map(|&(_, symbol)| symbol).collect();
        stacks.into_iter().map(|(node, _)| node).collect()
    }

    /// The frame of the allocator's that `stack` of the last catalog was cut at, such as the program's own `new`.
    pub fn allocator_frame(&self, stack: u32) -> Option<u32> {
        self.allocators
            .get(stack as usize)
            .copied()
            .filter(|&it| it != 0)
    }

    fn number(&mut self, symbol: Symbol) -> (u32, bool) {
        let number = self.table.number(symbol);
        for symbol in &self.table.values()[self.classes.len()..] {
            self.classes.push(Class {
                is_allocator: symbol.is_allocator(),
                is_runtime: symbol.is_runtime(),
                is_wrapper: !symbol.function.is_empty() && self.wrappers.include(&symbol.function),
            });
        }
        (number, self.class(number).is_allocator)
    }

    fn class(&self, symbol: u32) -> Class {
        self.classes
            .get(symbol as usize)
            .copied()
            .unwrap_or_default()
    }

    fn charge(&self, stack: u32) -> Charge {
        self.charges
            .get(stack as usize)
            .copied()
            .unwrap_or_default()
    }

    /// The stack in which `caller` calls `symbol`.
    fn node(&mut self, caller: u32, symbol: u32) -> u32 {
        let node = self.nodes.number(Node { caller, symbol });
        if node as usize >= self.charges.len() {
            let mut charge = self.charge(caller);
            charge.is_final |= self.is_wrapper(symbol) && charge.site != 0;
            if !charge.is_final && !self.is_runtime(symbol) {
                charge.site = node;
            }
            self.charges.resize(node as usize, Charge::default());
            self.charges.push(charge);
        }
        node
    }

    /// For comparing two traces. Returns the stack that takes the place of each, so that the same
    /// code has the same number in both, and the new build's files and lines.
    pub fn match_builds(&mut self, old: Build<'_>, new: Build<'_>) -> Vec<u32> {
        let unchanged = builds::unchanged_modules(old.catalog, new.catalog);
        let used = [old.stacks, new.stacks].map(|mut stacks| {
            let mut used = builds::Used::new();
            // A caller has a lower number than its callees.
            while let Some((stack @ 1.., bytes)) = stacks.pop_last() {
                let Node { caller, symbol } = self.nodes[stack];
                *stacks.entry(caller).or_default() += bytes;
                *used.entry(symbol).or_default() += bytes;
            }
            used
        });
        let successors = modules::successors(old.catalog, new.catalog);
        let mut counterparts =
            builds::counterparts(self.table.values(), &used, &unchanged, &successors);
        // A line that is gone stays in the same module as the rest of its function.
        for number in &mut counterparts {
            let symbol = &self.table[*number];
            if let Some(new) = symbol.module_name().and_then(|name| successors.get(name)) {
                let module = Some(new.path.to_string_lossy().into_owned());
                (*number, _) = self.number(Symbol {
                    module,
                    ..symbol.clone()
                });
            }
        }
        let mut stacks = vec![0];
        for number in 1..self.nodes.values().len() as u32 {
            let Node { caller, symbol } = self.nodes[number];
            stacks.push(self.node(stacks[caller as usize], counterparts[symbol as usize]));
        }
        stacks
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
        self.class(symbol).is_runtime
    }

    /// Whether the symbol is one of the [`Wrappers`].
    pub fn is_wrapper(&self, symbol: u32) -> bool {
        self.class(symbol).is_wrapper
    }

    /// The stack from its call site outward. That is the innermost frame outside the standard
    /// libraries, the wrappers and what they call; or failing that the innermost.
    fn stack_of_site(&self, stack: u32) -> u32 {
        match self.charge(stack).site {
            0 => stack,
            site => site,
        }
    }

    /// The symbol at the stack's call site.
    pub fn site(&self, stack: u32) -> u32 {
        self.nodes[self.stack_of_site(stack)].symbol
    }

    /// The stack from its call site outward, and the library function or wrapper that the site called.
    pub fn split_at_site(&self, stack: u32) -> (u32, Option<&str>) {
        let site = self.stack_of_site(stack);
        let nodes = iter::successors(Some(stack), |&node| Some(self.nodes[node].caller));
        let called = nodes
            .take(LONGEST_STACK)
            .take_while(|&node| node != site)
            .last();
        let function = |node| &*self.table[self.nodes[node].symbol].function;
        (site, called.map(function))
    }
}
