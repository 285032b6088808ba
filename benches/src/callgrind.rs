//! Runs callgrind, and reads the files that it writes.

use std::path::Path;

use anyhow::{Context, Result};

use crate::cache::Cache;
use crate::launch::Launch;
use crate::results::Sample;

/// Runs `launch` under callgrind, which writes to `dump`, and returns its output.
pub fn run(cache: &Cache, launch: &Launch, options: &[&str], dump: &Path) -> Result<String> {
    let destination = format!("--callgrind-out-file={}", dump.display());
    let mut launch = launch.clone();
    launch.under_valgrind(&[&["--tool=callgrind", &destination], options].concat());
    Ok(String::from_utf8_lossy(&launch.run(cache)?.output).into_owned())
}

/// The totals in a dump, by callgrind's names for the events. Those that are 0 may be missing.
pub fn totals(dump: &str) -> Result<Sample> {
    let words = |label| {
        let line = dump.lines().find_map(|line| line.strip_prefix(label));
        line.map(str::split_whitespace)
            .context("callgrind wrote no totals")
    };
    let pairs = words("events:")?.zip(words("totals:")?);
    pairs
        .map(|(event, total)| Ok((event.into(), total.parse()?)))
        .collect()
}

/// The instructions in the functions that `chosen` picks by object and source file, without
/// what they call. The dump must come from `--compress-strings=no`.
pub fn instructions(dump: &str, chosen: impl Fn(&str, &str) -> bool) -> Result<f64> {
    let (mut object, mut file, mut is_chosen, mut sum) = ("", "", false, 0.0);
    let mut lines = dump.lines();
    while let Some(line) = lines.next() {
        match line.split_once('=') {
            Some(("ob", name)) => object = name,
            Some(("fl", name)) => file = name,
            Some(("fn", _)) => is_chosen = chosen(object, file),
            // The next line is the cost of the callee.
            Some(("calls", _)) => _ = lines.next(),
            None if is_chosen && line.starts_with(|first| "0123456789+-*".contains(first)) => {
                sum += line.split(' ').nth(1).map_or(Ok(0.0), str::parse)?;
            }
            _ => {}
        }
    }
    Ok(sum)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_object_is_not_charged_for_its_callees() {
        let dump = "events: Ir Dr\nob=/ours\nfl=a.c\nfn=f\n3 10 4\ncob=/libc\ncfn=g\ncalls=1 0\n\
                    +1 500\n* 7\nob=/libc\nfn=g\n0 500\ntotals: 517 4\n";
        let within = |wanted| instructions(dump, |object, _| object == wanted).unwrap();
        assert_eq!((within("/ours"), within("/libc")), (17.0, 500.0));
        assert_eq!(totals(dump).unwrap()["Ir"], 517.0);
    }
}
