//! Prints the call sites that lead a live profile.

use std::collections::BTreeMap;
use std::io::{self, Write};

use tapmalloc_trace::live::Values;
use tapmalloc_trace::sampling::weight;

use crate::report::{describe, write_callers};
use crate::symbols::Symbols;
use crate::units::{bytes, plural};

/// A title, the column that ranks, and what is said of a call site.
type Section = (&'static str, usize, fn(&Values) -> String);

const SECTIONS: [Section; 3] = [
    ("Allocated", 1, |it| {
        format!("{} over {}", bytes(it[1]), plural(it[0], "call"))
    }),
    ("Pinning pages", 4, |it| {
        format!("{} resident for {} in use", bytes(it[4]), bytes(it[3]))
    }),
    ("In use", 3, |it| {
        format!("{} in {}", bytes(it[3]), plural(it[2], "block"))
    }),
];

pub fn add(sum: &mut Values, values: &Values) {
    sum.iter_mut()
        .zip(values)
        .for_each(|(sum, value)| *sum += value);
}

/// The relative standard error of an estimate, if its blocks are of one size.
fn error(blocks: f64, bytes: f64, interval: u64) -> f64 {
    ((weight((bytes / blocks) as u64, interval) - 1.0) / blocks).sqrt()
}

/// Lists `top` call sites in each section, each with the callers in its heaviest stack.
pub fn write(
    rows: &BTreeMap<u32, Values>,
    symbols: &Symbols,
    interval: u64,
    top: usize,
    mut output: &mut dyn Write,
) -> io::Result<()> {
    for (title, column, amount) in SECTIONS {
        let (mut total, mut sites) = (Values::default(), BTreeMap::<u32, (Values, u32)>::new());
        for (&stack, values) in rows.iter().filter(|(_, values)| values[column] >= 0.5) {
            let (sum, heaviest) = sites
                .entry(symbols.site(stack))
                .or_insert((Values::default(), stack));
            if values[column] > rows[heaviest][column] {
                *heaviest = stack;
            }
            add(sum, values);
            add(&mut total, values);
        }
        let mut sites = Vec::from_iter(sites);
        sites.sort_by(|(_, left), (_, right)| right.0[column].total_cmp(&left.0[column]));
        writeln!(output, "== {title}: {} ==\n", amount(&total))?;
        for (site, (sum, heaviest)) in sites.into_iter().take(top) {
            let [blocks, bytes] = if column == 1 {
                [sum[0], sum[1]]
            } else {
                [sum[2], sum[3]]
            };
            let (error, place) = (
                error(blocks, bytes, interval),
                describe(&symbols.table[site]),
            );
            writeln!(
                output,
                "{} (±{:.0}%) from {place}",
                amount(&sum),
                100.0 * error
            )?;
            let share = rows[&heaviest][column] / sum[column];
            if share < 0.995 {
                writeln!(output, "    {:.0}% of that", 100.0 * share)?;
            }
            write_callers(symbols, heaviest, &mut output)?;
            writeln!(output)?;
        }
    }
    Ok(())
}
