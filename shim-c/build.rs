//! Passes the linker what only the shared library needs.

use std::env;
use std::path::PathBuf;

/// The number changes only when a program that was linked against an earlier release would break.
const SONAME: &str = "libtapmalloc.so.0";

fn main() {
    // Without a soname, preloading the library under a program that links it would load two.
    link(&format!("-soname,{SONAME}"));
    link_soname();
    // Its code runs whenever a thread exits, and its fork handlers must be the first registered.
    link("-z,nodelete,-z,initfirst");
    if env::var("CARGO_CFG_TARGET_ARCH").is_ok_and(|arch| arch == "x86_64") {
        // On aarch64 the tables share a mapping with the code, and would make no boundary.
        let script = concat!(env!("CARGO_MANIFEST_DIR"), "/layout.ld");
        // The benchmarks do without it where valgrind must know whose code is whose.
        if env::var_os("CARGO_CFG_PLAIN_LAYOUT").is_none() {
            println!("cargo::rustc-cdylib-link-arg=-T{script}");
        }
        // See `src/properties.rs`. The compiler's start files may lack the note, and need no change.
        link("-z,shstk");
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

/// Lets a program that is linked against Cargo's output folder find the library there again.
fn link_soname() {
    let output = PathBuf::from(env::var_os("OUT_DIR").unwrap_or_default());
    if let Some(scripts) = output.ancestors().find(|folder| folder.ends_with("build")) {
        // It fails if the link is there already.
        #[cfg(unix)]
        let _ = std::os::unix::fs::symlink("libtapmalloc.so", scripts.with_file_name(SONAME));
    }
}

fn link(arguments: &str) {
    println!("cargo::rustc-cdylib-link-arg=-Wl,{arguments}");
}

/// Defines `_Zname` as the function that is exported under the pattern `_[Z]name`.
fn alias(name: &str) {
    let pattern = name.replacen('Z', "[Z]", 1);
    link(&format!("--defsym,{name}=\"{pattern}\""));
}
