//! Numbers the symbols that the page names.

use serde_json::{Value, json};

use crate::symbols::Symbols;
use crate::table::Table;

/// The symbols that the figures refer to, and no others.
pub struct Names<'a> {
    pub symbols: &'a Symbols,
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
                self.symbols.is_wrapper(number).into(),
            ]
        });
        let rows: Vec<_> = rows.collect();
        json!({"symbols": rows, "texts": texts.values()})
    }
}
