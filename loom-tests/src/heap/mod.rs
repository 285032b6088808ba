//! The arena lock, publication in the page map, frees from other threads, and thread exit.

#![allow(unsafe_code)]

#[allow(dead_code)]
#[path = "../../../allocator/src/heap/depot.rs"]
mod depot;
#[allow(dead_code)]
#[path = "../../../allocator/src/heap/headcount.rs"]
mod headcount;

mod exit;
mod lock;
mod publication;
mod remote;
mod shard;

use std::sync::Arc;

use loom::thread::{self, JoinHandle};

/// Explores the schedules with up to `preemptions`, unless `LOOM_MAX_PREEMPTIONS` says otherwise.
fn model(preemptions: usize, body: impl Fn() + Send + Sync + 'static) {
    let mut builder = loom::model::Builder::new();
    builder.preemption_bound.get_or_insert(preemptions);
    builder.check(body);
}

/// Runs `work` on `shared` in a new thread. Unlike loom's `Arc`, this one orders nothing.
fn spawn<S: 'static, T: 'static>(
    shared: &Arc<S>,
    work: impl FnOnce(&S) -> T + 'static,
) -> JoinHandle<T> {
    let shared = Arc::clone(shared);
    thread::spawn(move || work(&shared))
}
