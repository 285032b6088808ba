//! Passes the linker what only the shared library needs.

fn main() {
    // Without a soname, preloading the library under a program that links it would load two.
    link("-soname,libtapmalloc.so");
    // Its code runs whenever a thread exits, and its fork handlers must be the first registered.
    link("-z,nodelete,-z,initfirst");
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
    println!("cargo::rerun-if-changed=build.rs");
}

fn link(arguments: &str) {
    println!("cargo::rustc-cdylib-link-arg=-Wl,{arguments}");
}

/// Defines `_Zname` as the function that is exported under the pattern `_[Z]name`.
fn alias(name: &str) {
    let pattern = name.replacen('Z', "[Z]", 1);
    link(&format!("--defsym,{name}=\"{pattern}\""));
}
