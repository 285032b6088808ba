//! Builds and runs the test programs, natively or, under `tests/aarch64`, in an emulator.

use std::env;
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use tapmalloc_harness::{Build, Run, cargo, root, target};

pub const LAZY: &[&str] = &["-Wl,-z,lazy"];
pub const FULL_RELRO: &[&str] = &["-Wl,-z,relro,-z,now"];

static DRIVER: LazyLock<PathBuf> = LazyLock::new(|| {
    let triple = env::var("RELOC_TEST_TARGET").ok();
    cargo()
        .args([
            "build",
            "--package",
            "tapmalloc-reloc",
            "--example",
            "driver",
        ])
        .args(triple.iter().map(|triple| format!("--target={triple}")))
        .succeeds();
    let folder = target().join(triple.unwrap_or_default());
    folder.join("debug/examples/libdriver.so")
});

fn source(name: &str) -> PathBuf {
    root().join("reloc/tests/programs").join(name)
}

pub fn library(name: &str) -> Build {
    Build::shared_object(source(name))
}

pub fn program(name: &str) -> Build {
    Build::program(source(name)).flag(&*DRIVER).flag("-ldl")
}

/// The library of hooked functions.
pub fn target_library(flags: &[&str]) -> PathBuf {
    library("target.c")
        .flag(format!(
            "-Wl,--version-script={}",
            source("target.map").display()
        ))
        .flags(flags)
        .compile()
}

/// The command for one case of a program.
pub fn case(program: &Path, name: &str) -> Run {
    match env::var("RELOC_TEST_RUNNER") {
        Ok(runner) => Run::new(runner).arg(program),
        Err(_) => Run::new(program),
    }
    .arg(name)
}

/// Runs a case, and says so past the test runner's capture if it could not run here.
#[track_caller]
pub fn pass(run: &Run) {
    for line in run
        .succeeds()
        .stderr
        .lines()
        .filter(|line| line.starts_with("SKIPPED"))
    {
        writeln!(io::stderr(), "{line}").expect("write to stderr");
    }
}

/// Makes a test of each name, which calls `$run` with it.
macro_rules! cases {
    ($run:expr; $($name:ident)*) => {
        $(#[test]
        fn $name() {
            $run(stringify!($name));
        })*
    };
}
pub(crate) use cases;
