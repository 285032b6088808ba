//! Writes a suppression for each leak. It only ever adds to a file, so several runs can share one.

use std::collections::BTreeMap;
use std::fs::{self, OpenOptions};
use std::io::{self, Write};
use std::path::Path;

use anyhow::{Result, ensure};

use super::outcome::Outcome;
use crate::analysis::Amount;
use crate::report::suppressions::{Dialect, matches_exactly, patterns_in};
use crate::symbols::{Symbol, Symbols};
use crate::units::{plural, printable};

/// Fails unless `path` is new, or a suppression file that lines can be added to. It creates the file.
pub fn check(path: &Path) -> Result<()> {
    OpenOptions::new().append(true).create(true).open(path)?;
    if path.is_file() {
        patterns_in(path, Dialect::Exact)?;
        ensure!(
            !fs::read(path)?.contains(&0),
            "it is UTF-16. Save it as UTF-8"
        );
    }
    Ok(())
}

fn escape(text: &str) -> String {
    let is_plain = |c: char| !c.is_control() && !"^$#\u{fffd}".contains(c);
    String::from_iter(text.chars().map(|c| if is_plain(c) { c } else { '*' }))
}

/// A pattern for the file at `path`: by its name if that matches, and else by the whole path.
pub fn for_file(path: &str) -> String {
    let by_name = format!("/{}$", escape(path.rsplit('/').next().unwrap_or(path)));
    match matches_exactly(&by_name, path) {
        true => by_name,
        false => format!("^{}$", escape(path)),
    }
}

/// The patterns for the call site of `stack`, each with what its reader should know.
fn patterns(symbols: &Symbols, stack: u32) -> Vec<(String, &'static str)> {
    const WIDE: &str = "# This hides new leaks too: all that have it anywhere in their stack.\n";
    const FOR_GCC: &str =
        "# For GCC's LeakSanitizer, which knows no closer name. It may hide other leaks too.\n";
    let whole = |name: &str| format!("^{}$", escape(name));
    let full_name = |it: &Symbol| whole(it.signature.as_ref().unwrap_or(&it.function));
    let site = &symbols.table[symbols.site(stack)];
    if site.function.is_empty() || site.function.starts_with("0x") {
        return Vec::from_iter(site.module.as_deref().map(|it| (for_file(it), WIDE)));
    }
    let is_main = site.function == "main" || site.function.ends_with("::main");
    let own = (full_name(site), if is_main { WIDE } else { "" });
    // To GCC all lambdas are `operator()`, so the function that has the lambda is the closer name.
    let for_gcc = site.debug_name.as_deref().map(|short| {
        let mut callers = symbols.frames(stack).map(|it| &symbols.table[it]);
        let has_lambda = |it: &&Symbol| {
            it.function != "main"
                && site
                    .function
                    .starts_with(&format!("{}::{{lambda", it.function))
        };
        match callers.find(has_lambda) {
            Some(outer) => outer
                .debug_name
                .as_deref()
                .map_or_else(|| full_name(outer), whole),
            None => whole(short),
        }
    });
    let for_gcc = for_gcc.filter(|it| *it != own.0).map(|it| (it, FOR_GCC));
    [own].into_iter().chain(for_gcc).collect()
}

pub fn add(outcome: &Outcome, path: &Path) -> Result<()> {
    let symbols = &outcome.judge.symbols;
    let mut new = BTreeMap::<String, (&Symbol, Amount, &str)>::new();
    // The others are covered by the suppressions of the blocks that lead to them.
    let leaks = outcome.processes.iter().flat_map(|it| &it.findings.leaks);
    for leak in leaks.filter(|leak| !leak.is_indirect) {
        let site = &symbols.table[symbols.site(leak.stack)];
        for (pattern, remark) in patterns(symbols, leak.stack) {
            new.entry(pattern)
                .or_insert((site, Amount::default(), remark))
                .1 += leak.amount;
        }
    }
    let (mut file, mut text) = (
        OpenOptions::new().append(true).create(true).open(path)?,
        String::new(),
    );
    if path.is_file() {
        file.lock().or_else(|error| {
            (error.kind() == io::ErrorKind::Unsupported)
                .then_some(())
                .ok_or(error)
        })?;
        patterns_in(path, Dialect::Exact)?
            .iter()
            .for_each(|known| _ = new.remove(known));
        if !new.is_empty() && fs::read(path)?.last().is_some_and(|&byte| byte != b'\n') {
            text.push('\n');
        }
    }
    for (pattern, (site, amount, remark)) in new {
        let place = site
            .file
            .as_deref()
            .or(site.module_name())
            .unwrap_or_default();
        let (bytes, blocks) = (plural(amount.bytes, "byte"), plural(amount.blocks, "block"));
        text += &format!("# {bytes} in {blocks}, from {}\n", printable(place));
        text += &format!("{remark}leak:{pattern}\n");
    }
    Ok(file.write_all(text.as_bytes())?)
}
