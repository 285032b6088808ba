//! Runs the cases of the C and C++ programs in `programs/`.

use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;

pub use tapmalloc_harness::skip;
use tapmalloc_harness::{Allocator, Build, Outcome, Run, is_other_libc, root};

/// Declares a test for each name, which passes its own name to `$run`.
macro_rules! cases {
    ($run:expr => $($name:ident),+ $(,)?) => {$(
        #[test]
        fn $name() {
            ($run)(stringify!($name));
        }
    )+};
}

/// A file of this test, by its path under `tests/contract`.
pub fn file(path: &str) -> PathBuf {
    root().join("shim-c/tests/contract").join(path)
}

pub fn program(source: &str) -> Build {
    Build::program(file("programs").join(source))
}

pub fn library(source: &str) -> PathBuf {
    Build::shared_object(file("programs").join(source)).compile()
}

pub fn case(source: &str, name: &str) -> Run {
    Run::new(program(source).compile()).arg(name)
}

/// Expects success and silence on standard error, on glibc and then on tapmalloc.
#[track_caller]
pub fn on_both(run: Run) {
    for allocator in allocators() {
        passes(run.clone().on(allocator));
    }
}

/// Both, or ours alone on a C library whose malloc does not keep the same rules.
pub fn allocators() -> impl Iterator<Item = Allocator> {
    Allocator::BOTH.into_iter().skip(is_other_libc().into())
}

/// Expects success and silence on standard error. Gives nothing if the case lacks a privilege.
#[track_caller]
pub fn passes(run: Run) -> Option<Outcome> {
    let outcome = run.output();
    if outcome.status.code() == Some(77) {
        skip(outcome.stderr.trim());
        return None;
    }
    let clean = outcome.status.success() && outcome.stderr.is_empty();
    assert!(clean, "{outcome}");
    Some(outcome)
}

pub fn is_root() -> bool {
    std::fs::metadata("/proc/self").unwrap().uid() == 0
}
