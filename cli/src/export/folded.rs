//! Folded stacks: one line for each, outermost function first, then its cost.

use std::collections::BTreeMap;
use std::io::Write;

use anyhow::Result;

use crate::analysis::{Cost, Measure};
use crate::symbols::{Symbol, Symbols};
use crate::units::printable;

pub fn write(
    costs: &BTreeMap<u32, Cost>,
    symbols: &Symbols,
    measure: Measure,
    output: &mut dyn Write,
) -> Result<()> {
    let names: Vec<_> = symbols.table.values().iter().map(name).collect();
    // Stacks that differ only in their lines get a line each; flame graph tools add them up.
    for (&stack, cost) in costs {
        let value = measure.value(&measure.amount(cost)).round();
        if value > 0.0 {
            let mut frames: Vec<_> = symbols
                .frames(stack)
                .map(|symbol| &*names[symbol as usize])
                .collect();
            frames.reverse();
            let line = if frames.is_empty() {
                "[unknown]".into()
            } else {
                frames.join(";")
            };
            writeln!(output, "{line} {value}")?;
        }
    }
    Ok(())
}

fn name(symbol: &Symbol) -> String {
    let name = match symbol.module_name() {
        Some(module) if symbol.function.starts_with("0x") => {
            format!("{module}+{}", symbol.function)
        }
        _ => symbol.function.clone(),
    };
    // The format cannot escape its separator, which Rust's array types hold.
    printable(&name).replace(';', ",")
}
