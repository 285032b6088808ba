//! What code that pins memory needs beside the hooks: device memory, the backstop, and UCX.

mod backstop;

mod devices;
mod neighbours;
mod ucx;

use std::path::PathBuf;

use tapmalloc_harness::{Build, Run};

const MODE: &str = "TAPMALLOC_MMAP_HOOK_MODE";
const UCM_MODE: &str = "UCX_MEM_MMAP_HOOK_MODE";
const UCX: [&str; 3] = ["-Wl,--no-as-needed", "-lucs", "-lucm"];

fn source(name: &str) -> PathBuf {
    PathBuf::from("shim-c/tests/pinning/programs").join(name)
}

fn program(name: &str) -> Build {
    Build::program(source(name)).link_tapmalloc()
}

/// Runs each case of a program in `mode`, where empty means unset, and reports all that fail.
#[track_caller]
fn each_case(build: &Build, mode: &str) {
    let program = build.compile();
    let cases = Run::new(&program).output().stdout;
    assert!(!cases.is_empty(), "{} lists no case", program.display());
    let run = |case| Run::new(&program).arg(case).env(MODE, mode).output();
    let failed = cases.lines().map(run).filter(|it| !it.status.success());
    let report: String = failed.map(|outcome| outcome.to_string()).collect();
    assert!(report.is_empty(), "{report}");
}
