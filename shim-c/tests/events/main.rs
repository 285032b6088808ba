//! Events and hooks through the C API, each case in a process of its own.

mod cross_check;
mod examples;
mod glibc;
mod handlers;
mod header;
mod interruptions;
mod modes;
mod routes;
#[cfg(target_arch = "x86_64")]
mod shadow_stack;
mod start_up;

use std::path::PathBuf;

use tapmalloc_harness::{Build, Run};

const MODE: &str = "TAPMALLOC_MMAP_HOOK_MODE";
/// Hooks from load in each mode, and from the first subscription in the best.
const HOOKED: [&str; 3] = ["reloc", "patch", ""];

fn source(name: &str) -> PathBuf {
    PathBuf::from("shim-c/tests/events/programs").join(name)
}

fn program(name: &str) -> Build {
    Build::program(source(name)).link_tapmalloc()
}

/// Runs each case of a program as `prepare` has it, and reports all that fail or write to stderr.
#[track_caller]
fn each_case(build: Build, prepare: impl Fn(Run) -> Run) {
    let program = build.compile();
    let cases = Run::new(&program).output().stdout;
    assert!(!cases.is_empty(), "{} lists no case", program.display());
    let outcomes = cases
        .lines()
        .map(|case| prepare(Run::new(&program).arg(case)).output());
    let failed = outcomes.filter(|outcome| !outcome.status.success() || !outcome.stderr.is_empty());
    let report: String = failed.map(|outcome| outcome.to_string()).collect();
    assert!(report.is_empty(), "{report}");
}
