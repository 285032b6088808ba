//! Matches the lines of one build of a program with those of another.
//!
//! An edit moves the lines below it. So within each function, the lines that two traces have are
//! paired in order. If one trace has more, the choice favours lines that moved equally far and
//! allocated about as much. At worst two lines of one function are taken for each other, and the
//! function's total is right all the same.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use super::modules::Successors;
use super::symbol::Symbol;
use crate::reader::{Catalog, ModuleFile};

/// Longer lists of lines than give this many pairs are just paired from the top.
const MOST_PAIRS: usize = 10_000;

/// A file's name and a line, with the symbols that are there. Folders may differ between builds.
type Lines<'a> = BTreeMap<(Option<&'a str>, Option<u32>), Vec<u32>>;

/// One of the two traces.
pub struct Build<'a> {
    pub catalog: &'a Catalog,
    /// Each of its resolved stacks, with the bytes that it allocated.
    pub stacks: BTreeMap<u32, f64>,
}

/// The symbols of a trace, with the bytes that were allocated at or below each.
pub type Used = BTreeMap<u32, f64>;

#[derive(Clone, Copy)]
struct Line<'a> {
    number: i64,
    bytes: f64,
    symbols: &'a [u32],
}

/// The names of the modules that two traces have the very same build of.
pub fn unchanged_modules<'a>(old: &Catalog, new: &'a Catalog) -> BTreeSet<&'a str> {
    let ids: BTreeSet<_> = old.modules.values().iter().map(|it| &it.build_id).collect();
    let is_same =
        |module: &&ModuleFile| !module.build_id.is_empty() && ids.contains(&module.build_id);
    let same = new.modules.values().iter().filter(is_same);
    same.filter_map(|it| it.path.file_name()?.to_str())
        .collect()
}

/// For each of `symbols`, the one that stands for it in a comparison. `used` has the old trace
/// first.
pub fn counterparts(
    symbols: &[Symbol],
    used: &[Used; 2],
    unchanged: &BTreeSet<&str>,
    successors: &Successors<'_>,
) -> Vec<u32> {
    let mut functions = BTreeMap::<_, [Lines<'_>; 2]>::new();
    for (side, numbers) in used.iter().enumerate() {
        for &number in numbers.keys() {
            let symbol = &symbols[number as usize];
            let file =
                (symbol.file.as_ref()).and_then(|file| Path::new(file).file_name()?.to_str());
            let module = symbol.module_name();
            let renamed = module.and_then(|it| successors.get(it)?.path.file_name()?.to_str());
            let sides = functions.entry((renamed.or(module), &symbol.function));
            let lines = &mut sides.or_default()[side];
            lines.entry((file, symbol.line)).or_default().push(number);
        }
    }
    let mut counterparts: Vec<_> = (0..symbols.len() as u32).collect();
    for ((module, _), [old, new]) in &functions {
        let is_unchanged = module.is_some_and(|name| unchanged.contains(name));
        for (from, to) in pair_lines(old, new, used, is_unchanged) {
            counterparts[from as usize] = to;
        }
    }
    counterparts
}

/// Which symbols of one function give way to which. An old line without a partner stays as it is.
fn pair_lines(
    old: &Lines<'_>,
    new: &Lines<'_>,
    used: &[Used; 2],
    is_unchanged: bool,
) -> Vec<(u32, u32)> {
    let mut changes = Vec::new();
    let mut join = |from: &[u32], to: &[u32]| changes.extend(from.iter().map(|&it| (it, to[0])));
    // Whether a line was inlined makes no difference.
    for symbols in old.values().chain(new.values()) {
        join(symbols, symbols);
    }
    let without_lines = |lines: &Lines<'_>| {
        let only = lines.first_key_value().filter(|_| lines.len() == 1);
        only.filter(|((_, line), _)| line.is_none())
            .map(|(_, symbols)| symbols.clone())
    };
    if let Some(whole) = without_lines(new).or(without_lines(old).filter(|_| new.len() > 1)) {
        // One build has no debug information, so only the whole function can be compared.
        for symbols in old.values().chain(new.values()) {
            join(symbols, &whole);
        }
    } else if is_unchanged {
        for (place, symbols) in old {
            join(symbols, new.get(place).unwrap_or(symbols));
        }
    } else {
        align(&list(old, &used[0]), &list(new, &used[1]), &mut join);
    }
    changes
}

fn list<'a>(lines: &'a Lines<'_>, used: &Used) -> Vec<Line<'a>> {
    let line = |((_, line), symbols): (&(_, Option<u32>), &'a Vec<u32>)| Line {
        number: line.unwrap_or(0).into(),
        bytes: symbols.iter().map(|symbol| used[symbol]).sum(),
        symbols,
    };
    lines.iter().map(line).collect()
}

/// Pairs as many lines as the shorter list has, keeping their order.
fn align(old: &[Line<'_>], new: &[Line<'_>], pair: &mut dyn FnMut(&[u32], &[u32])) {
    if old.len() == new.len() || !(1..=MOST_PAIRS).contains(&(old.len() * new.len())) {
        return (old.iter().zip(new)).for_each(|(old, new)| pair(old.symbols, new.symbols));
    }
    // Each line can move down the longer list by no more than that has lines to spare.
    let spare = |side: &[_]| side.len() - old.len().min(new.len());
    let mut by_shift = BTreeMap::<i64, Vec<(usize, usize)>>::new();
    for (left, line) in old.iter().enumerate() {
        let rights = left.saturating_sub(spare(old))..left + spare(new) + 1;
        for (right, other) in new.iter().enumerate().take(rights.end).skip(rights.start) {
            let pairs = by_shift.entry(other.number - line.number).or_default();
            pairs.push((left, right));
        }
    }
    // From 0 to 1,000.
    let likeness = |&(left, right): &(usize, usize)| {
        let (one, other) = (old[left].bytes + 1.0, new[right].bytes + 1.0);
        (1000.0 * one.min(other) / one.max(other)) as u64
    };
    let merit = |(shift, pairs): &(i64, Vec<_>)| {
        let sum: u64 = pairs.iter().map(|pair| 100 + likeness(pair)).sum();
        (sum, -shift.abs())
    };
    let (_, best) = by_shift.into_iter().max_by_key(merit).unwrap_or_default();
    if let Some((left, right)) = best.into_iter().max_by_key(likeness) {
        pair(old[left].symbols, new[right].symbols);
        align(&old[..left], &new[..right], pair);
        align(&old[left + 1..], &new[right + 1..], pair);
    }
}
