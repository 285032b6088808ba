//! On a target where tapmalloc cannot run, the build stops with one message.

use tapmalloc_harness::{cargo, target};

use crate::support::LIBRARIES;

#[test]
fn an_unsupported_target_gets_one_clear_message() {
    // One for each of the conditions: C library, system, processor, pointer width and byte order.
    let triples = [
        "x86_64-unknown-linux-musl",
        "x86_64-pc-windows-gnu",
        "riscv64gc-unknown-linux-gnu",
        "x86_64-unknown-linux-gnux32",
        "aarch64_be-unknown-linux-gnu",
    ];
    let others = LIBRARIES.into_iter().chain(["tapmalloc-shim"]);
    let cases = triples.map(|triple| ("tapmalloc-reloc", triple));
    for (package, triple) in cases.into_iter().chain(others.map(|it| (it, triples[0]))) {
        // Where the target's `core` is not installed, other people's crates fail as well.
        let outcome = cargo()
            .args(["check", "--keep-going", "-p", package, "--target", triple])
            .env("CARGO_TARGET_DIR", target().join("harness/unsupported"))
            .output();
        let message = format!("tapmalloc does not support {triple}. It needs Linux with glibc");
        assert!(!outcome.status.success(), "{outcome}");
        assert_eq!(outcome.stderr.matches(&message).count(), 1, "{outcome}");
        assert!(!outcome.stderr.contains("compile `tapmalloc"), "{outcome}");
    }
}
