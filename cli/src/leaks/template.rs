//! Writes a suppression for each leak. It only ever adds to a file, so several runs can share one.

use std::collections::BTreeMap;
use std::fs::{self, OpenOptions};
use std::io::{self, Write};
use std::path::Path;

use anyhow::{Result, ensure};

use super::outcome::Outcome;
use crate::analysis::Amount;
use crate::report::suppressions::patterns_in;
use crate::symbols::Symbol;
use crate::units::{plural, printable};

/// Fails unless `path` is new, or a suppression file that lines can be added to. It creates the file.
pub fn check(path: &Path) -> Result<()> {
    OpenOptions::new().append(true).create(true).open(path)?;
    if path.is_file() {
        patterns_in(path)?;
        ensure!(
            !fs::read(path)?.contains(&0),
            "it is UTF-16. Save it as UTF-8"
        );
    }
    Ok(())
}

/// A pattern for the function of `site`, or for its module if it has no name.
fn pattern(site: &Symbol) -> Option<String> {
    let is_plain = |c: char| !c.is_control() && !"^$#\u{fffd}".contains(c);
    let escape =
        |text: &str| String::from_iter(text.chars().map(|c| if is_plain(c) { c } else { '*' }));
    match site.signature.as_ref().unwrap_or(&site.function) {
        name if name.is_empty() || name.starts_with("0x") => {
            Some(format!("/{}$", escape(site.module_name()?)))
        }
        name => Some(format!("^{}$", escape(name))),
    }
}

pub fn add(outcome: &Outcome, path: &Path) -> Result<()> {
    let symbols = &outcome.judge.symbols;
    let mut new = BTreeMap::<String, (&Symbol, Amount)>::new();
    // The others are covered by the suppressions of the blocks that lead to them.
    let leaks = outcome.processes.iter().flat_map(|it| &it.findings.leaks);
    for leak in leaks.filter(|leak| !leak.is_indirect) {
        let site = &symbols.table[symbols.site(leak.stack)];
        if let Some(pattern) = pattern(site) {
            new.entry(pattern).or_insert((site, Amount::default())).1 += leak.amount;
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
        patterns_in(path)?
            .iter()
            .for_each(|known| _ = new.remove(known));
        if !new.is_empty() && fs::read(path)?.last().is_some_and(|&byte| byte != b'\n') {
            text.push('\n');
        }
    }
    for (pattern, (site, amount)) in new {
        let place = site
            .file
            .as_deref()
            .or(site.module_name())
            .unwrap_or_default();
        let (bytes, blocks) = (plural(amount.bytes, "byte"), plural(amount.blocks, "block"));
        text += &format!("# {bytes} in {blocks}, from {}\n", printable(place));
        if site.function == "main" || site.function.ends_with("::main") || !pattern.starts_with('^')
        {
            text += "# This hides new leaks too: all that have it anywhere in their stack.\n";
        }
        text += &format!("leak:{pattern}\n");
    }
    Ok(file.write_all(text.as_bytes())?)
}
