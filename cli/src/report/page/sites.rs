//! Numbers call sites for adding up, and the symbols that the page names for sending.

use serde_json::{Value, json};

use crate::symbols::Symbols;
use crate::table::Table;

/// The call site of each of the catalog's stacks. Site 0 is an unknown place.
pub struct Sites {
    of_stack: Vec<u32>,
    symbols: Vec<u32>,
}

impl Sites {
    pub fn new(stacks: &[u32], symbols: &Symbols) -> Self {
        let (mut places, mut firsts) = (Table::default(), vec![0]);
        // A line is one site, whether or not its function was inlined.
        let site_of_symbol: Vec<_> = (symbols.table.values().iter().zip(0..))
            .map(|(symbol, number)| {
                let texts = (symbol.file.as_deref(), symbol.module.as_deref());
                let site = places.number((symbol.function.as_str(), symbol.line, texts));
                firsts.resize(places.values().len(), number);
                site
            })
            .collect();
        let mut used = Table::default();
        let site = |&stack: &u32| {
            let place = site_of_symbol[symbols.site(stack) as usize];
            used.number(firsts[place as usize])
        };
        Self {
            of_stack: stacks.iter().map(site).collect(),
            symbols: used.values().to_vec(),
        }
    }

    pub fn count(&self) -> usize {
        self.symbols.len()
    }

    pub fn of(&self, stack: u32) -> usize {
        self.of_stack.get(stack as usize).copied().unwrap_or(0) as usize
    }

    pub fn symbol(&self, site: usize) -> u32 {
        self.symbols[site]
    }
}

/// The symbols that the figures refer to, and no others.
pub struct Names<'a> {
    symbols: &'a Symbols,
    used: Table<u32>,
}

impl<'a> Names<'a> {
    pub fn new(symbols: &'a Symbols) -> Self {
        Self {
            symbols,
            used: Table::default(),
        }
    }

    /// The page's number for a symbol.
    pub fn number(&mut self, symbol: u32) -> u32 {
        self.used.number(symbol)
    }

    pub fn into_json(self) -> Value {
        let mut texts = Table::<&str>::default();
        let rows = self.used.values().iter().map(|&number| {
            let symbol = &self.symbols.table[number];
            [
                texts.number(&symbol.function),
                texts.number(symbol.file.as_deref().unwrap_or_default()),
                symbol.line.unwrap_or(0),
                texts.number(symbol.module_name().unwrap_or_default()),
                symbol.inlined.into(),
                self.symbols.is_runtime(number).into(),
            ]
        });
        let rows: Vec<_> = rows.collect();
        json!({"symbols": rows, "texts": texts.values()})
    }
}
