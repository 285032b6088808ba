//! Checks the names that the command line gives.

use anyhow::{Result, ensure};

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
