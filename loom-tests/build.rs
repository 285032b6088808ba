//! Sets `cfg(loom)` for this crate alone, so that the models run in an ordinary `cargo test`.

fn main() {
    println!("cargo::rustc-cfg=loom");
    println!("cargo::rerun-if-changed=build.rs");
}
