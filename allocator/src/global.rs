//! The heap as Rust's global allocator.

#![allow(unsafe_code)]

use core::alloc::{GlobalAlloc, Layout};
use core::ptr::{self, NonNull};

use crate::chunk::HEADER;
use crate::heap::{self, Caller, FreedBy};

/// The allocator.
///
/// ```
/// #[global_allocator]
/// static GLOBAL: tapmalloc::Tapmalloc = tapmalloc::Tapmalloc;
///
/// let squares: Vec<u64> = (0..1000).map(|n| n * n).collect();
/// assert_eq!(squares[12], 144);
/// ```
#[derive(Clone, Copy, Debug, Default)]
pub struct Tapmalloc;

#[inline(always)]
fn raw(block: Option<NonNull<u8>>) -> *mut u8 {
    block.map_or(ptr::null_mut(), NonNull::as_ptr)
}

// SAFETY: the heap hands out disjoint blocks of at least the size and alignment asked for, and
// never unwinds.
unsafe impl GlobalAlloc for Tapmalloc {
    #[inline(always)]
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        raw(match layout.align() {
            ..=HEADER => heap::allocate(layout.size()),
            align => heap::allocate_aligned(layout.size(), align),
        })
    }

    #[inline]
    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        raw(match layout.align() {
            ..=HEADER => heap::allocate_zeroed(layout.size()),
            align => heap::allocate_slowly(layout.size(), align, true),
        })
    }

    #[inline(always)]
    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        // SAFETY: the block is live with this layout, and `realloc` keeps small blocks exact.
        unsafe {
            match layout.align() {
                ..=HEADER => heap::free_exact(NonNull::new_unchecked(block), layout.size()),
                _ => heap::free_sized(block, layout.size()),
            }
        }
    }

    #[inline]
    unsafe fn realloc(&self, block: *mut u8, layout: Layout, size: usize) -> *mut u8 {
        // SAFETY: the block is live, and so not null, with this layout.
        raw(unsafe {
            heap::reallocate(
                NonNull::new_unchecked(block),
                size,
                layout.align(),
                FreedBy::Size,
            )
        })
    }
}

/// Gives free memory back to the kernel now, and returns how many resident bytes that was.
///
/// It empties every thread's cache, and also gives back the unused pages between live blocks. The heap
/// does all that by itself within a second or two, as long as some thread goes on freeing.
pub fn trim() -> usize {
    heap::trim(Caller::Freeing, 0)
}
