//! Names that the command line gives and the results keep.

use anyhow::{Result, ensure};

pub const OURS: &str = "tapmalloc";
/// The real programs that tapmalloc is tuned on.
pub const TUNING: &str = "tuning";
/// The real programs that are run only to report. They stand for those that users have.
pub const HELD_OUT: &str = "held-out";
pub const GROUPS: [&str; 4] = ["synthetic", TUNING, HELD_OUT, "rust"];

/// Fails unless each of `asked` is among `known`.
pub fn check_names(kind: &str, asked: &[String], known: &[&str]) -> Result<()> {
    for name in asked {
        ensure!(
            known.contains(&name.as_str()),
            "there is no {kind} `{name}`; choose from {}",
            known.join(", ")
        );
    }
    Ok(())
}
