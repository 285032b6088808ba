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
    format!("pub const SETTINGS: &[(&str, &str, &str)] = &{rows:?};\n{modes}{counters}")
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
    // The running Cargo has locked its own folders. All profiles share this one.
    let shared = output
        .ancestors()
        .find(|folder| folder.join("CACHEDIR.TAG").exists());
    let folder = shared.unwrap_or(output).join("carried");
    let target = variable("TARGET");
    let package = PathBuf::from(variable("CARGO_MANIFEST_DIR"));
    let manifest = Some(package.join("../shim-c/Cargo.toml"))
        .filter(|in_checkout| in_checkout.exists())
        .unwrap_or_else(|| assemble(&package.join("library"), &output.join("library")));
    let build = |options: &[&str]| {
        let mut cargo = Command::new(variable("CARGO"));
        cargo.args(["build", "--release", "--target", &target]);
        cargo.arg("--manifest-path").arg(&manifest);
        cargo.arg("--target-dir").arg(&folder);
        cargo.args(options).env("CARGO_BUILD_BUILD_DIR", &folder);
        // For musl, Rust makes no shared library unless it is told to link libc dynamically.
        if variable("CARGO_CFG_TARGET_ENV") == "musl" {
            let flags = variable("CARGO_ENCODED_RUSTFLAGS") + "\x1f-Ctarget-feature=-crt-static";
            cargo.env("CARGO_ENCODED_RUSTFLAGS", flags.trim_start_matches('\x1f'));
        }
        cargo.status().expect("start Cargo").success()
    };
    // The running Cargo has fetched what this one needs, unless it chose other versions.
    assert!(
        build(&["--offline"]) || build(&[]),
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

/// Makes `folder` a package of the library's `sources`, and returns its manifest.
///
/// The sources are links into `shim-c/`, which `cargo package` replaces by copies. The package
/// depends by path on the very crates that this script was built with, since the inner Cargo does
/// not know where the outer one found them.
fn assemble(sources: &Path, folder: &Path) -> PathBuf {
    let quoted = |path: &Path| format!("{:?}", path.display().to_string());
    let read = |name| fs::read_to_string(sources.join(name)).expect("read the library's manifest");
    let mut manifest = read("Cargo.toml.in") + &read("profile.toml");
    for (blank, value) in [
        ("@VERSION@", quoted(variable("CARGO_PKG_VERSION").as_ref())),
        ("@BUILD@", quoted(&sources.join("build.rs"))),
        ("@LIB@", quoted(&sources.join("src/lib.rs"))),
        ("@ALLOCATOR@", quoted(tapmalloc::internal::SOURCE.as_ref())),
        ("@RELOC@", quoted(tapmalloc_reloc::SOURCE.as_ref())),
        ("@TRACE@", quoted(tapmalloc_trace::SOURCE.as_ref())),
    ] {
        manifest = manifest.replace(blank, &value);
    }
    fs::create_dir_all(folder).expect("create the library's folder");
    fs::copy(sources.join("layout.ld"), folder.join("layout.ld")).expect("copy the layout");
    fs::write(folder.join("Cargo.toml"), manifest).expect("write the library's manifest");
    folder.join("Cargo.toml")
}

fn variable(name: &str) -> String {
    env::var(name).unwrap_or_else(|error| panic!("{name}: {error}"))
}
