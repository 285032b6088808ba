//! Stops the build on a target where tapmalloc cannot run.
//!
//! Each of the project's crates depends on this one there, so the message comes once. A
//! `compile_error!` would be one among the many errors of code that does not fit the target.

use std::env;

fn main() {
    let is = |key: &str, values: &[&str]| {
        env::var(format!("CARGO_CFG_TARGET_{key}")).is_ok_and(|value| values.contains(&&*value))
    };
    let is_supported = is("OS", &["linux"])
        && is("ENV", &["gnu"])
        && is("ARCH", &["x86_64", "aarch64"])
        && is("POINTER_WIDTH", &["64"])
        && is("ENDIAN", &["little"]);
    if !is_supported {
        println!(
            "cargo::error=tapmalloc does not support {}. It needs Linux with glibc: build for \
             x86_64-unknown-linux-gnu or aarch64-unknown-linux-gnu, or depend on it only there.",
            env::var("TARGET").unwrap_or_default()
        );
    }
    println!("cargo::rerun-if-changed=build.rs");
}
