//! Decides, for all of the project's crates, whether the target is *native*: one where our heap
//! and hooks run. The others' build scripts read the answer, and each sets `cfg(native)`.

use std::env;

fn main() {
    let has = |name: &str| env::var_os(name).is_some();
    let is = |key: &str, values: &[&str]| {
        env::var(format!("CARGO_CFG_TARGET_{key}")).is_ok_and(|value| values.contains(&&*value))
    };
    let is_native = is("OS", &["linux"])
        && is("ENV", &["gnu", "musl"])
        && is("ARCH", &["x86_64", "aarch64"])
        && is("POINTER_WIDTH", &["64"])
        && is("ENDIAN", &["little"])
        // Miri cannot run assembly. The tests set this too, to run the fallback on any machine.
        && !has("CARGO_CFG_MIRI");
    if is_native {
        println!("cargo::rustc-cfg=native");
        println!("cargo::metadata=native=1");
    } else if has("CARGO_FEATURE_NATIVE_ONLY") {
        // A `compile_error!` would be one among the many errors of code that does not fit the target.
        println!(
            "cargo::error=tapmalloc's C library, its command and tapmalloc-reloc do not support {}. \
             They need 64-bit Linux on x86-64 or aarch64; see docs/platforms.md. The crates \
             tapmalloc and tapmalloc-cache build for any target.",
            env::var("TARGET").unwrap_or_default()
        );
    }
    println!("cargo::rerun-if-changed=build.rs");
}
