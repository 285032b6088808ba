//! Loom models of tapmalloc's concurrent code.
//!
//! Each model compiles the allocator's own source files through `#[path]`. Those files take their
//! atomics from `crate::sync`, which here is loom's, and shrink their tables under `cfg(loom)`.

#![cfg(test)]

#[allow(dead_code)]
#[macro_use]
#[path = "../../allocator/src/fault.rs"]
mod fault;

#[allow(dead_code, unused_imports)]
#[path = "../../allocator/src/chunk/mod.rs"]
mod chunk;
mod crash {
    pub(crate) fn stop(fault: &str, address: usize) -> ! {
        panic!("{fault}: {address:#x}")
    }
}
mod devices;
mod events;
mod heap;
mod os;
#[allow(dead_code)]
#[path = "../../allocator/src/slab/mod.rs"]
mod slab;
mod sync;
#[allow(dead_code, unused_imports)]
#[path = "../../allocator/src/thread/mod.rs"]
mod thread;

use self::os::config;

/// Explores the schedules with up to three preemptions, unless `LOOM_MAX_PREEMPTIONS` says more.
fn model(body: impl Fn() + Send + Sync + 'static) {
    model_with(3, body);
}

fn model_with(preemptions: usize, body: impl Fn() + Send + Sync + 'static) {
    let mut builder = loom::model::Builder::new();
    builder.preemption_bound.get_or_insert(preemptions);
    builder.max_branches = 20_000;
    builder.check(body);
}
