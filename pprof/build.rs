//! Sets `cfg(native)` where the build script of `tapmalloc-reloc` does.

fn main() {
    if std::env::var_os("DEP_TAPMALLOC_RELOC_0_1_NATIVE").is_some() {
        println!("cargo::rustc-cfg=native");
    }
    println!("cargo::rerun-if-changed=build.rs");
}
