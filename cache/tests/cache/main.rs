//! The cache against a registrar that keeps books, and against io_uring's pinned pages.

#![allow(unsafe_code)]

mod books;
mod interruptions;
mod proof;
mod races;
#[path = "../../examples/io_uring/ring.rs"]
mod ring;
mod routes;

use std::{env, thread};

use tapmalloc_harness::{Allocator, Run};

/// Runs `body` in a process of its own for each hook mode and `malloc`, and tells it the mode.
/// There no other test's thread takes an address that it has just given up.
#[track_caller]
fn alone(modes: &[&str], allocators: &[Allocator], body: impl FnOnce(&str)) {
    if let Ok(mode) = env::var("CACHE_TEST_MODE") {
        return body(&mode);
    }
    let test = thread::current().name().expect("a test's name").to_owned();
    for (mode, &allocator) in modes
        .iter()
        .flat_map(|it| [it; 2].into_iter().zip(allocators))
    {
        let outcome = Run::new(env::current_exe().unwrap())
            .args(["--exact", &test, "--nocapture", "--test-threads=2"])
            .env("CACHE_TEST_MODE", mode)
            .env("TAPMALLOC_MMAP_HOOK_MODE", mode)
            .on(allocator)
            .succeeds();
        assert!(outcome.stdout.contains(" 1 passed"), "{outcome}");
        eprint!("{}", outcome.stderr);
    }
}
