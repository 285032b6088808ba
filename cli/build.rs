//! Builds the library that the command carries, and writes down its settings.
//!
//! The command does not link the allocator: that would act on the variables meant for the program.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

use tapmalloc::internal::{Kind, SETTINGS};

fn main() {
    let output = PathBuf::from(variable("OUT_DIR"));
    fs::write(output.join("settings.rs"), settings()).expect("write the settings");
    // Clippy has an output folder of its own, and runs nothing.
    let library = if cfg!(clippy) {
        Vec::new()
    } else {
        build_library(&output)
    };
    fs::write(output.join("libtapmalloc.so"), library).expect("write the library");
}

fn settings() -> String {
    let rows: Vec<_> = SETTINGS
        .iter()
        .map(|row| (row.name, row.default, row.summary))
        .collect();
    let modes = choices("HOOK_MODES", "TAPMALLOC_MMAP_HOOK_MODE");
    let counters = choices("COUNTERS", "TAPMALLOC_PERF_COUNTER");
    format!("const SETTINGS: &[(&str, &str, &str)] = &{rows:?};\n{modes}{counters}")
}

/// Declares `constant` as the words that the setting `name` takes.
fn choices(constant: &str, name: &str) -> String {
    let row = SETTINGS.iter().find(|row| row.name == name);
    let Some(Kind::Choice(words)) = row.map(|row| row.kind) else {
        panic!("{name} is not a choice");
    };
    format!(
        "pub const {constant}: [&str; {}] = {words:?};\n",
        words.len()
    )
}

fn build_library(output: &Path) -> Vec<u8> {
    let manifest = Path::new(&variable("CARGO_MANIFEST_DIR")).join("../shim-c/Cargo.toml");
    assert!(
        manifest.exists(),
        "shim-c/ is missing. Install from a checkout, or with `cargo install --git`"
    );
    // The running Cargo has locked its own folders. All profiles share this one.
    let shared = output
        .ancestors()
        .find(|folder| folder.join("CACHEDIR.TAG").exists());
    let folder = shared.unwrap_or(output).join("carried");
    let target = variable("TARGET");
    let status = Command::new(variable("CARGO"))
        .args(["build", "--release", "--target", &target, "--manifest-path"])
        .args([
            manifest.as_os_str(),
            "--target-dir".as_ref(),
            folder.as_os_str(),
        ])
        .env("CARGO_BUILD_BUILD_DIR", &folder)
        .status();
    assert!(
        status.expect("start Cargo").success(),
        "the library did not build"
    );

    let library = folder.join(target).join("release/libtapmalloc.so");
    let rule = fs::read_to_string(library.with_extension("d")).expect("read the library's sources");
    for source in rule.replace("\\ ", "\0").split_whitespace().skip(1) {
        println!("cargo::rerun-if-changed={}", source.replace('\0', " "));
    }
    println!("cargo::rerun-if-changed={}", manifest.display());
    fs::read(library).expect("read the library")
}

fn variable(name: &str) -> String {
    env::var(name).unwrap_or_else(|error| panic!("{name}: {error}"))
}
