//! A user's program, with the bug that its argument names.

use std::hint::black_box;
use std::{env, thread};

#[global_allocator]
static GLOBAL: tapmalloc::Tapmalloc = tapmalloc::Tapmalloc;

fn make() -> *mut u64 {
    Box::into_raw(Box::new(7))
}

fn release(block: *mut u64) {
    drop(unsafe { Box::from_raw(block) });
}

fn peek(block: *mut u64) -> u64 {
    unsafe { *block }
}

fn recurse(depth: u64) -> u64 {
    match black_box([depth; 32]) {
        [u64::MAX, ..] => 0,
        frame => recurse(depth + 1) + frame[1],
    }
}

fn main() {
    match env::args().nth(1).unwrap().as_str() {
        "use-after-free" => (0..10_000_000).map(|_| make()).for_each(|block| {
            release(block);
            black_box(peek(block));
        }),
        "stack-overflow" => _ = thread::spawn(|| recurse(0)).join(),
        _ => {
            // Another thread frees them by their size, and none may end up in a cache bin.
            let count = if env::var("TAPMALLOC_GUARD_RATE").unwrap() == "1" {
                2000
            } else {
                200_000
            };
            let words: Vec<_> = (0..count).map(|number: u32| number.to_string()).collect();
            thread::spawn(|| drop(words)).join().unwrap();
            tapmalloc::trim();
            tapmalloc::check().unwrap();
        }
    }
}
