//! Loom models of tapmalloc's concurrent code.
//!
//! Each model compiles the allocator's own source files through `#[path]`. Those files take their
//! atomics from `crate::sync`, which here is loom's, and shrink their tables under `cfg(loom)`.

#![cfg(test)]

mod devices;
mod events;
mod heap;
mod sync;

#[allow(dead_code, unsafe_code)]
mod arena;
#[allow(dead_code)]
#[path = "../../allocator/src/fault.rs"]
mod fault;
#[allow(dead_code)]
#[path = "../../allocator/src/slab/mod.rs"]
mod slab;

mod os {
    pub(crate) mod line {
        pub(crate) fn abort(message: std::fmt::Arguments<'_>) -> ! {
            panic!("{message}")
        }
    }
}

/// Explores the schedules with up to three preemptions, unless `LOOM_MAX_PREEMPTIONS` says more.
fn model(body: impl Fn() + Send + Sync + 'static) {
    let mut builder = loom::model::Builder::new();
    builder.preemption_bound.get_or_insert(3);
    builder.check(body);
}
