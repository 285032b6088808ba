//! Tests of the leak check: `tapmalloc leaks`, the scan in traces, and the limits of `report`.

mod command;
mod corpus;
mod ends;
mod harmless;
mod limits;
mod suppressions;

use std::ffi::OsStr;
use std::path::PathBuf;

use serde_json::Value;
use tapmalloc_harness::{Outcome, Run};

use crate::support::{Folder, assert_has, program};

fn processes() -> PathBuf {
    program("leaky_processes.c").compile()
}

/// `tapmalloc leaks`, with options that spaces separate, on `program`.
fn leaks(folder: &Folder, options: &str, program: impl AsRef<OsStr>) -> Run {
    let run = folder.tapmalloc("leaks").args(options.split_whitespace());
    run.arg("--").arg(program)
}

/// What a run with `--json` printed, which agrees with its status.
#[track_caller]
fn json(run: &Run) -> Value {
    let outcome = run.output();
    let report: Value =
        serde_json::from_str(&outcome.stdout).unwrap_or_else(|_| panic!("{outcome}"));
    assert_eq!(report["status"], outcome.status.code().unwrap());
    report
}

#[track_caller]
fn assert_ends(run: &Run, status: i32, message: &str) -> Outcome {
    let outcome = run.output();
    assert_eq!(outcome.status.code(), Some(status), "{outcome}");
    assert_has(&outcome.stderr, message);
    outcome
}
