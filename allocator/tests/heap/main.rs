//! The whole heap, through `GlobalAlloc` and the C functions.
//!
//! Each test runs in a process of its own, with settings of its own. The test program itself uses
//! the system allocator, so the heap holds nothing but what the test puts there.

#![allow(unsafe_code)]

/// Declares tests that run again in a child process with the given variables set.
macro_rules! isolated {
    ($($(#[$attribute:meta])* fn $name:ident($($variable:ident = $value:literal),*) $body:block)*) => {$(
        #[test]
        $(#[$attribute])*
        fn $name() {
            let path = concat!(module_path!(), "::", stringify!($name));
            crate::isolate(path, &[$((stringify!($variable), $value)),*], || $body);
        }
    )*};
}

mod block;
mod clock;
mod damage;
mod driver;
mod handlers;
mod layers;
mod properties;
mod reader;
mod reference;
mod settings;
mod threads;

use std::{env, process};

use tapmalloc_harness::Run;

const PASSED: &str = "passed\n";

fn isolate(path: &str, settings: &[(&str, &str)], body: impl FnOnce()) {
    const INSIDE: &str = "HEAP_TEST_INSIDE";
    if env::var_os(INSIDE).is_some() {
        body();
        pass_now();
    }
    let (_, name) = path.split_once("::").unwrap();
    let mut run = Run::new(env::current_exe().unwrap()).env(INSIDE, "1");
    for (variable, value) in settings {
        run = run.env(variable, value);
    }
    let outcome = run.args(["--exact", name, "--nocapture"]).succeeds();
    assert!(outcome.stdout.ends_with(PASSED), "{outcome}");
}

/// Ends the child without the exit of its thread, which would stop at damage done on purpose.
fn pass_now() -> ! {
    print!("{PASSED}");
    process::exit(0)
}

/// `length` bytes that follow from `seed`, and from `HEAP_TEST_SEED` if that is set.
fn seeded(seed: u64, length: usize) -> Vec<u8> {
    let offset = env::var("HEAP_TEST_SEED").map_or(0, |text| {
        text.parse::<u64>().expect("HEAP_TEST_SEED is a number")
    });
    let mut state = seed
        .wrapping_add(offset << 32)
        .wrapping_mul(0x9e37_79b9_7f4a_7c15)
        | 1;
    let next = |_| {
        state ^= state << 13;
        state ^= state >> 7;
        state ^= state << 17;
        (state >> 32) as u8
    };
    (0..length).map(next).collect()
}
