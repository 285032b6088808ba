//! On a target that is not native, the Rust API is all there, and the build of anything else stops
//! with one message. `scripts/portable` builds for such targets in earnest.

use std::collections::BTreeSet;
use std::path::PathBuf;

use tapmalloc_harness::{Run, cargo, root, target};

use crate::rust_api;
use crate::support::read;

/// A Cargo that builds the fallback for this machine, as Miri's does, and its folder.
fn cargo_for_the_fallback() -> (Run, PathBuf) {
    let folder = target().join("harness/fallback");
    let cargo = cargo().env("RUSTFLAGS", "--cfg miri");
    (cargo.env("CARGO_TARGET_DIR", &folder), folder)
}

#[test]
fn the_fallback_has_every_promised_item_and_no_other() {
    let (cargo, folder) = cargo_for_the_fallback();
    let items = rust_api::items(
        cargo.env("RUSTDOCFLAGS", "-D warnings"),
        &folder,
        &["tapmalloc"],
    );
    let items = BTreeSet::from_iter(items.iter().map(String::as_str));
    let promises = read(root().join("promises/rust-api.txt"));
    let promises = promises.replace("IS_NATIVE: bool = true", "IS_NATIVE: bool = false");
    let promised = BTreeSet::from_iter(promises.lines().filter(|it| it.starts_with("tapmalloc::")));
    let differences = Vec::from_iter(promised.symmetric_difference(&items));
    assert!(
        differences.is_empty(),
        "only one of allocator/src/fallback and the promises has {differences:#?}"
    );
}

#[test]
fn a_portable_program_runs_on_the_fallback() {
    let run = cargo_for_the_fallback()
        .0
        .args(["run", "--package=tapmalloc-portable-tests"]);
    assert_eq!(run.succeeds().stdout, "native: false\n");
}

#[test]
fn an_unsupported_target_gets_one_clear_message() {
    // One for each of the conditions: C library, system, processor, pointer width and byte order.
    let triples = [
        "aarch64-unknown-linux-ohos",
        "x86_64-pc-windows-gnu",
        "riscv64gc-unknown-linux-gnu",
        "x86_64-unknown-linux-gnux32",
        "aarch64_be-unknown-linux-gnu",
    ];
    let cases = triples.map(|triple| ("tapmalloc-reloc", triple));
    for (package, triple) in cases.into_iter().chain([("tapmalloc-shim", triples[1])]) {
        // Where the target's `core` is not installed, other people's crates fail as well.
        let outcome = cargo()
            .args(["check", "--keep-going", "-p", package, "--target", triple])
            .env("CARGO_TARGET_DIR", target().join("harness/unsupported"))
            .output();
        let message = format!("do not support {triple}. They need 64-bit Linux");
        assert!(!outcome.status.success(), "{outcome}");
        assert_eq!(outcome.stderr.matches(&message).count(), 1, "{outcome}");
        assert!(!outcome.stderr.contains("compile `tapmalloc"), "{outcome}");
    }
}
