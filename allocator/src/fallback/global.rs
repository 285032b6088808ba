//! The system's allocator as Rust's global one.

#![allow(unsafe_code)]

use core::alloc::{GlobalAlloc, Layout};
use std::alloc::System;

use super::count::{self, Allocations};

/// The allocator, which on this target is the [system's](System).
#[derive(Clone, Copy, Debug, Default)]
pub struct Tapmalloc;

/// Counts `block`, unless it is null, as `size` new bytes that took the place of `frees` blocks.
#[inline]
fn counted(block: *mut u8, size: usize, frees: u64) -> *mut u8 {
    if !block.is_null() {
        count::note(Allocations {
            blocks: 1,
            bytes: size as u64,
            frees,
        });
    }
    block
}

// SAFETY: every call goes to `System` as it came, and counting neither allocates nor unwinds.
unsafe impl GlobalAlloc for Tapmalloc {
    #[inline]
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        // SAFETY: the caller gives a layout that is not empty.
        counted(unsafe { System.alloc(layout) }, layout.size(), 0)
    }

    #[inline]
    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        // SAFETY: the caller gives a layout that is not empty.
        counted(unsafe { System.alloc_zeroed(layout) }, layout.size(), 0)
    }

    #[inline]
    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        count::note(Allocations {
            frees: 1,
            ..Allocations::default()
        });
        // SAFETY: the block is live with this layout, and so came from `System`.
        unsafe { System.dealloc(block, layout) }
    }

    #[inline]
    unsafe fn realloc(&self, block: *mut u8, layout: Layout, size: usize) -> *mut u8 {
        // SAFETY: the block is live with this layout, and so came from `System`.
        counted(unsafe { System.realloc(block, layout, size) }, size, 1)
    }
}
