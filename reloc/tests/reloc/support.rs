//! Builds and runs the test programs.

use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use tapmalloc_harness::{Build, Run, cargo, profile_folder, root, target};

pub const LAZY: &[&str] = &["-Wl,-z,lazy"];
pub const FULL_RELRO: &[&str] = &["-Wl,-z,relro,-z,now"];

static DRIVER: LazyLock<PathBuf> = LazyLock::new(|| {
    cargo()
        .args([
            "build",
            "--package",
            "tapmalloc-reloc",
            "--example",
            "driver",
        ])
        .succeeds();
    profile_folder(target(), "debug").join("examples/libdriver.so")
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
    Run::new(program).arg(name)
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
