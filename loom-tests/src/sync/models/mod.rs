//! The lock, and publication through a slot.

mod lock;
mod publication;

use std::sync::Arc;

use loom::thread::{self, JoinHandle};

use crate::model_with as model;

/// Runs `work` on `shared` in a new thread. Unlike loom's `Arc`, this one orders nothing.
fn spawn<S: 'static, T: 'static>(
    shared: &Arc<S>,
    work: impl FnOnce(&S) -> T + 'static,
) -> JoinHandle<T> {
    let shared = Arc::clone(shared);
    thread::spawn(move || work(&shared))
}
