//! Matches the lines of one build of a program with those of another.
//!
//! An edit moves the lines below it. So within each function, the lines that two traces have are
//! paired in order, and where their numbers differ, by the shift that suits most. At worst two
//! lines of one function are taken for each other; the function's total is right all the same.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use super::symbol::Symbol;
use crate::reader::{Catalog, ModuleFile};

/// Longer lists of lines than give this many pairs are just paired from the top.
const MOST_PAIRS: usize = 10_000;

/// A file's name and a line, with the symbols that are there. Folders may differ between builds.
type Lines<'a> = BTreeMap<(Option<&'a str>, Option<u32>), Vec<u32>>;

/// The names of the modules that two traces have the very same build of.
pub fn unchanged_modules<'a>(old: &Catalog, new: &'a Catalog) -> BTreeSet<&'a str> {
    let ids: BTreeSet<_> = old.modules.values().iter().map(|it| &it.build_id).collect();
    let is_same =
        |module: &&ModuleFile| !module.build_id.is_empty() && ids.contains(&module.build_id);
    let same = new.modules.values().iter().filter(is_same);
    same.filter_map(|it| it.path.file_name()?.to_str())
        .collect()
}

/// For each of `symbols`, the one that stands for it in a comparison. `used` has the numbers of
/// the old trace's symbols, and of the new one's.
pub fn counterparts(
    symbols: &[Symbol],
    used: [BTreeSet<u32>; 2],
    unchanged: &BTreeSet<&str>,
) -> Vec<u32> {
    let mut functions = BTreeMap::<_, [Lines<'_>; 2]>::new();
    for (side, numbers) in used.iter().enumerate() {
        for &number in numbers {
            let symbol = &symbols[number as usize];
            let file =
                (symbol.file.as_ref()).and_then(|file| Path::new(file).file_name()?.to_str());
            let sides = functions.entry((symbol.module_name(), &symbol.function));
            let lines = &mut sides.or_default()[side];
            lines.entry((file, symbol.line)).or_default().push(number);
        }
    }
    let mut counterparts: Vec<_> = (0..symbols.len() as u32).collect();
    for ((module, _), [old, new]) in &functions {
        let is_unchanged = module.is_some_and(|name| unchanged.contains(name));
        for (from, to) in pair_lines(old, new, is_unchanged) {
            counterparts[from as usize] = to;
        }
    }
    counterparts
}

/// Which symbols of one function give way to which. An old line without a partner stays as it is.
fn pair_lines(old: &Lines<'_>, new: &Lines<'_>, is_unchanged: bool) -> Vec<(u32, u32)> {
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
        let lines = |side: &Lines<'_>| -> Vec<(i64, usize)> {
            let lines = side.keys().map(|(_, line)| line.unwrap_or(0).into());
            lines.zip(0..).collect()
        };
        let (from, to) = (Vec::from_iter(old.values()), Vec::from_iter(new.values()));
        align(&lines(old), &lines(new), &mut |old, new| {
            join(from[old], to[new])
        });
    }
    changes
}

/// Pairs as many lines as the shorter list has, keeping their order. Each comes with its index.
fn align(old: &[(i64, usize)], new: &[(i64, usize)], pair: &mut dyn FnMut(usize, usize)) {
    if old.len() == new.len() || !(1..=MOST_PAIRS).contains(&(old.len() * new.len())) {
        return old
            .iter()
            .zip(new)
            .for_each(|(old, new)| pair(old.1, new.1));
    }
    // Each line can move down the longer list by no more than that has lines to spare.
    let spare = |side: &[_]| side.len() - old.len().min(new.len());
    let mut by_shift = BTreeMap::<i64, Vec<(usize, usize)>>::new();
    for (left, (old_line, _)) in old.iter().enumerate() {
        for right in left.saturating_sub(spare(old))..new.len().min(left + spare(new) + 1) {
            let shift = new[right].0 - old_line;
            by_shift.entry(shift).or_default().push((left, right));
        }
    }
    let best = (by_shift.iter()).max_by_key(|(shift, pairs)| (pairs.len(), Reverse(shift.abs())));
    if let Some(&(left, right)) = best.and_then(|(_, pairs)| pairs.get(pairs.len() / 2)) {
        pair(old[left].1, new[right].1);
        align(&old[..left], &new[..right], pair);
        align(&old[left + 1..], &new[right + 1..], pair);
    }
}
