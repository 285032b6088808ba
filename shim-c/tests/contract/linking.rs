//! Every way in besides preloading: linking from C, and the crate in other people's packages.

use std::path::PathBuf;
use std::{env, fs};

use tapmalloc_harness::{
    Allocator, Build, Run, cargo, profile_folder, root, static_library, target,
};

use crate::support::{case, file, library, passes, program};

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
    for flag in ["-static", "-static-pie"] {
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
fn build_package(name: &str, source: &str, kind: &str, features: &[&str]) -> PathBuf {
    let outside = target().join("harness/outside");
    let manifest = format!(
        "[workspace]\n[package]\nname = {name:?}\nedition = \"2024\"\n\
         {kind}\nname = {name:?}\npath = {:?}\n\
         [dependencies]\ntapmalloc = {{ path = {:?}, features = {features:?} }}\n",
        file("crates").join(source),
        root().join("allocator"),
    );
    let folder = outside.join(name);
    fs::create_dir_all(&folder).unwrap();
    fs::write(folder.join("Cargo.toml"), manifest).unwrap();
    fs::copy(root().join("Cargo.lock"), folder.join("Cargo.lock")).unwrap();
    let build = cargo()
        .current_dir(env::temp_dir())
        .env("CARGO_TARGET_DIR", &outside);
    let build = build.args(["build", "--offline", "--manifest-path"]);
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

fn close_cdylib(name: &str, features: &[&str]) {
    let folder = build_package(
        name,
        "extension.rs",
        "[lib]\ncrate-type = [\"cdylib\"]",
        features,
    );
    let run =
        case("loading.c", "thread_exits_after_dlclose").arg(folder.join(format!("lib{name}.so")));
    for allocator in Allocator::BOTH {
        passes(
            run.clone()
                .args(["extension_allocate", "extension_release"])
                .on(allocator),
        );
    }
}

#[test]
fn cdylib_is_opened_and_closed() {
    close_cdylib("extension", &[]);
}

#[test]
fn cdylib_with_dynamic_tls_is_opened_and_closed() {
    close_cdylib("dynamic_extension", &["dynamic-tls"]);
}
