//! What code that pins memory needs beside the hooks: device memory, the backstop, and UCX.

mod backstop;
mod devices;
mod gpu;
mod neighbours;
mod ucx;

use std::env;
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
    each_case_of(&Run::new(build.compile()).env(MODE, mode));
}

#[track_caller]
fn each_case_of(program: &Run) {
    let listing = program.output();
    assert!(!listing.stdout.is_empty(), "it lists no case: {listing}");
    let run = |case| program.clone().arg(case).output();
    let failed = listing.stdout.lines().map(run);
    let failed = failed.filter(|it| !it.status.success());
    let report: String = failed.map(|outcome| outcome.to_string()).collect();
    assert!(report.is_empty(), "{report}");
}

/// Runs `program` with the folders of `libraries` as its library path.
fn finding(libraries: &[PathBuf], program: &Build) -> Run {
    let folders = libraries.iter().map(|it| it.parent().unwrap());
    Run::new(program.compile()).env("LD_LIBRARY_PATH", env::join_paths(folders).unwrap())
}

/// A test double of the vendor's library called `name`.
fn double(file: &str, name: &str) -> Build {
    let build = Build::shared_object(source(file)).name(name);
    build.flag(format!("-Wl,-soname,{name}"))
}
