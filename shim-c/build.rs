//! Passes the linker what only the shared library needs.

use std::env;

fn main() {
    // Without a soname, preloading the library under a program that links it would load two.
    link("-soname,libtapmalloc.so");
    // Its code runs whenever a thread exits, and its fork handlers must be the first registered.
    link("-z,nodelete,-z,initfirst");
    // On aarch64 the tables share a mapping with the code, and would make no boundary.
    if env::var("CARGO_CFG_TARGET_ARCH").is_ok_and(|arch| arch == "x86_64") {
        let script = concat!(env!("CARGO_MANIFEST_DIR"), "/layout.ld");
        println!("cargo::rustc-cdylib-link-arg=-T{script}");
    }
    // See `src/operators.rs`.
    for (new, delete) in [("_Znwm", "_ZdlPv"), ("_Znam", "_ZdaPv")] {
        for aligned in ["", "St11align_val_t"] {
            for nothrow in ["", "RKSt9nothrow_t"] {
                alias(&format!("{new}{aligned}{nothrow}"));
                alias(&format!("{delete}{aligned}{nothrow}"));
            }
            alias(&format!("{delete}m{aligned}"));
        }
    }
    println!("cargo::rerun-if-changed=layout.ld");
}

fn link(arguments: &str) {
    println!("cargo::rustc-cdylib-link-arg=-Wl,{arguments}");
}

/// Defines `_Zname` as the function that is exported under the pattern `_[Z]name`.
fn alias(name: &str) {
    let pattern = name.replacen('Z', "[Z]", 1);
    link(&format!("--defsym,{name}=\"{pattern}\""));
}
