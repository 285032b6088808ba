//! Tests of the runner, and the instruction budget. None needs a peer.

mod budget;
mod race;
mod service;
mod threads;
mod workspace;

use std::path::{Path, PathBuf};
use std::process::Command;

use serde_json::Value;

fn scratch(name: &str) -> PathBuf {
    Path::new(env!("CARGO_TARGET_TMPDIR")).join(name)
}

struct Ran {
    succeeded: bool,
    stdout: String,
    stderr: String,
}

fn runner(arguments: &[&str]) -> Ran {
    let mut command = Command::new(env!("CARGO_BIN_EXE_tapmalloc-benches"));
    command.env("RACE_CACHE", scratch("race")).args(arguments);
    let output = command.output().unwrap();
    Ran {
        succeeded: output.status.success(),
        stdout: String::from_utf8(output.stdout).unwrap(),
        stderr: String::from_utf8(output.stderr).unwrap(),
    }
}

/// Runs a command that must succeed, saving to `file`, and returns the saved series.
fn series(file: &Path, arguments: &str) -> (Ran, Value) {
    let mut arguments: Vec<&str> = arguments.split(' ').collect();
    arguments.extend(["--output", file.to_str().unwrap()]);
    let ran = runner(&arguments);
    assert!(ran.succeeded, "{}{}", ran.stdout, ran.stderr);
    let saved: Value = serde_json::from_slice(&std::fs::read(file).unwrap()).unwrap();
    (ran, saved["series"].clone())
}
