//! Every way in besides preloading: linking from C, and the crate in other people's packages.

use std::path::{Path, PathBuf};
use std::{env, fs};

use tapmalloc_harness::{
    Allocator, Build, Run, cargo, is_musl, is_other_libc, profile_folder, root, scratch,
    static_library, target,
};

use crate::support::{case, file, library, passes, program};

const CDYLIB: &str = "[lib]\ncrate-type = [\"cdylib\"]";

fn linked(source: &str) -> Build {
    program(source).flag("-DLINKS_TAPMALLOC")
}

#[test]
fn linking_the_shared_library() {
    let run = Run::new(linked("linked.cpp").link_tapmalloc().compile());
    passes(run.clone());
    // With the soname, preloading it as well loads one copy, which reports once.
    let outcome = run
        .on(Allocator::Tapmalloc)
        .env("TAPMALLOC_UNKNOWN", "1")
        .succeeds();
    assert_eq!(outcome.stderr.lines().count(), 1, "{outcome}");
}

#[test]
fn linking_the_static_library() {
    passes(Run::new(
        linked("linked.cpp").flag(static_library()).compile(),
    ));
}

#[test]
fn static_linking_with_glibc() {
    passes(Run::new(program("linked.cpp").flag("-static").compile()));
    // glibc 2.17 has no start file for the second.
    for flag in &["-static", "-static-pie"][..if is_other_libc() { 1 } else { 2 }] {
        let run = Run::new(
            linked("linked.cpp")
                .flag(flag)
                .flag("-Wl,--fatal-warnings")
                .flag(static_library())
                .compile(),
        );
        passes(run.clone());
        let outcome = run.env("TAPMALLOC_STATS", "1").succeeds();
        assert!(outcome.stderr.starts_with("tapmalloc"), "{outcome}");
    }
}

/// Builds `crates/<name>.rs` as a package of its own, and returns the folder of the result.
///
/// It belongs to no workspace, and Cargo starts outside the checkout, so none of our profiles or
/// configuration applies. Packages share one target folder and must differ in name.
pub fn build_package(name: &str, source: &str, kind: &str, features: &[&str]) -> PathBuf {
    build_with(cargo(), "--offline", name, source, kind, features)
}

fn build_with(
    cargo: Run,
    flag: &str,
    name: &str,
    source: &str,
    kind: &str,
    features: &[&str],
) -> PathBuf {
    let outside = target().join("harness/outside");
    let manifest = format!(
        "[workspace]\n[package]\nname = {name:?}\nedition = \"2024\"\n\
         {kind}\nname = {name:?}\npath = {:?}\n\
         [dependencies.tapmalloc]\npath = {:?}\nfeatures = {features:?}\n",
        file("crates").join(source),
        root().join("allocator"),
    );
    let folder = outside.join(name);
    fs::create_dir_all(&folder).unwrap();
    fs::write(folder.join("Cargo.toml"), manifest).unwrap();
    fs::copy(root().join("Cargo.lock"), folder.join("Cargo.lock")).unwrap();
    let build = cargo
        .current_dir(env::temp_dir())
        .env("CARGO_TARGET_DIR", &outside);
    let build = build.args(["build", flag, "--manifest-path"]);
    let outcome = build.arg(folder.join("Cargo.toml")).succeeds();
    assert!(!outcome.stderr.contains("warning"), "{outcome}");
    profile_folder(&outside, "debug")
}

fn rust_program(name: &str, features: &[&str]) -> Run {
    let folder = build_package(name, "program.rs", "[[bin]]", features);
    Run::new(folder.join(name)).arg(library("plugin.c"))
}

#[test]
fn global_allocator_in_another_package() {
    let run = rust_program("plain", &[]);
    assert_eq!(
        passes(run.clone()).unwrap().stdout,
        "C is served by another heap\n"
    );
    // Two copies of the heap in one process keep to their own blocks.
    passes(run.on(Allocator::Tapmalloc));
}

#[test]
fn override_serves_c_libraries() {
    let outcome = passes(rust_program("overriding", &["override"])).unwrap();
    assert_eq!(outcome.stdout, "C is served by this heap\n");
}

fn extension(name: &str, features: &[&str]) -> PathBuf {
    let folder = build_package(name, "extension.rs", CDYLIB, features);
    folder.join(format!("lib{name}.so"))
}

fn close_cdylib(library: &Path) {
    let run = case("loading.c", "thread_exits_after_dlclose").arg(library);
    for allocator in Allocator::BOTH {
        passes(
            run.clone()
                .args(["extension_allocate", "extension_release"])
                .on(allocator),
        );
    }
}

/// Twenty files, since the loader loads each only once.
fn copies(library: &Path, name: &str) -> Vec<PathBuf> {
    let folder = scratch(name);
    let copies: Vec<_> = (0..20).map(|n| folder.join(format!("{n}.so"))).collect();
    for copy in &copies {
        fs::copy(library, copy).unwrap();
    }
    copies
}

#[test]
fn cdylibs_with_much_tls_are_opened_and_closed() {
    let library = extension("extension", &[]);
    close_cdylib(&library);
    let run = case("loading.c", "many_extensions_load").args(copies(&library, "extensions"));
    for allocator in Allocator::BOTH {
        passes(run.clone().on(allocator));
    }
}

#[test]
fn dynamic_tls_cancels_static_tls() {
    close_cdylib(&extension(
        "dynamic_extension",
        &["static-tls", "dynamic-tls"],
    ));
}

#[test]
#[ignore = "builds PyO3; scripts/suites runs it"]
fn a_pyo3_module_is_imported() {
    let kind = format!(
        "[dependencies.pyo3]\nversion = \"0.26\"\nfeatures = [\"extension-module\", \"abi3-py39\"]\n{CDYLIB}"
    );
    let folder = build_with(cargo(), "--quiet", "words", "words.rs", &kind, &[]);
    let run = Run::new("python3").arg(file("guests/import_words.py"));
    let run = run.args(copies(&folder.join("libwords.so"), "pyo3"));
    for allocator in Allocator::BOTH {
        assert_eq!(
            passes(run.clone().on(allocator)).unwrap().stdout,
            "20 modules\n"
        );
    }
}

/// As users build it: with `--target` and nothing else, which on musl makes it static.
fn static_rust_program(name: &str, features: &[&str]) -> Run {
    let cargo = cargo().env("RUSTFLAGS", "");
    let program =
        build_with(cargo, "--offline", name, "program.rs", "[[bin]]", features).join(name);
    let headers = Run::new("readelf").arg("-l").arg(&program).succeeds();
    assert!(!headers.stdout.contains("INTERP"), "{headers}");
    Run::new(program)
}

#[test]
#[ignore = "is for musl; scripts/systems runs it there"]
fn static_rust_programs() {
    assert!(is_musl());
    let outcome = passes(static_rust_program("static_plain", &[])).unwrap();
    assert_eq!(outcome.stdout, "C is served by another heap\n");
    let run = static_rust_program("static_overriding", &["override"]);
    assert_eq!(
        passes(run.clone()).unwrap().stdout,
        "C is served by this heap\n"
    );
    let run = run.env("TAPMALLOC_STATS", "1");
    let outcome = run.env("TAPMALLOC_MMAP_HOOK_MODE", "patch").succeeds();
    assert!(
        outcome.stderr.contains("no shared libc to hook"),
        "{outcome}"
    );
    assert!(outcome.stderr.contains("bytes in use"), "{outcome}");
}

/// The rules that depend most on how libc starts, forks and ends its threads.
#[test]
#[ignore = "is for musl; scripts/systems runs it there"]
fn static_c_programs() {
    let forks = program("fork.c").source(file("programs/early_library.c"));
    let each_case = |build: Build, flag: &str| {
        let build = build.flags([flag, "-Wl,--undefined=malloc"]);
        let program = build.flag(static_library()).compile();
        let cases = Run::new(&program).output().stdout;
        assert!(cases.lines().count() > 3, "{cases}");
        // Under an emulator, the resident set is the emulator's.
        let is_blind =
            |case: &&str| env::var_os("QEMU_CPU").is_some() && case.ends_with("gibibyte");
        for case in cases.lines().filter(|case| !is_blind(case)) {
            let run = Run::new(&program).arg(case).env("TAPMALLOC_STATS", "1");
            let outcome = run.succeeds();
            assert!(outcome.stderr.starts_with("tapmalloc"), "{outcome}");
        }
    };
    each_case(forks.clone(), "-static");
    each_case(forks, "-static-pie");
    each_case(program("corners.c"), "-static");
}
