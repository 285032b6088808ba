//! Loom models of tapmalloc's concurrent code.
//!
//! Each model compiles the allocator's own source files through `#[path]`. Those files take their
//! atomics from `crate::sync`, which here is loom's, and shrink their tables under `cfg(loom)`.

#![cfg(test)]

mod events;

mod sync {
    pub use loom::sync::atomic;
}
