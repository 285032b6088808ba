//! Loops over the global allocator for callgrind to count, in the protocol of
//! `tools/calls.cpp`. The allocator is inlined here as far as it lets itself be, so
//! what is subtracted is the same loop with no call in it.

#![allow(unsafe_code)]

use std::alloc::{Layout, alloc, alloc_zeroed, dealloc, realloc};
use std::arch::asm;
use std::hint::black_box;

const REPETITIONS: usize = 102_400;
const SMALL: Layout = Layout::new::<[u64; 8]>();
const GROWN: Layout = Layout::new::<[u64; 16]>();

#[unsafe(no_mangle)]
#[inline(never)]
extern "C" fn mark() {
    // Unlike any other function, so that it is merged with none.
    black_box(0x6d61_726b_u32);
}

/// Hides where `block` came from, at the cost of no instruction.
#[inline(always)]
fn used(mut block: *mut u8) -> *mut u8 {
    // SAFETY: the assembly is a comment.
    unsafe { asm!("/* {0} */", inout(reg) block, options(nostack, preserves_flags)) };
    block
}

#[inline(never)]
fn repeat(body: impl Fn()) {
    // A bound that the compiler cannot see, and a counter that it cannot follow,
    // keep it from unrolling one loop and not the other.
    let mut left = std::ptr::without_provenance_mut::<u8>(black_box(REPETITIONS));
    while !left.is_null() {
        body();
        left = used(left.wrapping_sub(1));
    }
}

fn count(name: &str, body: impl Fn() + Copy) {
    println!("{name} {REPETITIONS} 0");
    repeat(body);
    mark();
    repeat(body);
    mark();
    repeat(|| ());
    mark();
}

pub(crate) fn run() {
    // A real heap is never empty: keep a block of each size.
    let _kept = black_box((Box::new([0_u64; 8]), Box::new([0_u64; 16])));
    // SAFETY: the layout is not empty, and the block is freed once, with that layout.
    // It is not null: the boxes above show that the heap has room.
    count("rust-alloc", || unsafe {
        dealloc(used(alloc(SMALL)), SMALL)
    });
    // SAFETY: the layout is not empty, and the block, for which there is room, is freed once.
    count("rust-alloc-zeroed", || unsafe {
        dealloc(used(alloc_zeroed(SMALL)), SMALL);
    });
    // SAFETY: neither layout is empty, both have room, and the block is freed once, as `GROWN`.
    count("rust-realloc", || unsafe {
        let block = realloc(used(alloc(SMALL)), SMALL, GROWN.size());
        dealloc(used(block), GROWN);
    });
}
