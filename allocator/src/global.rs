//! The heap as Rust's global allocator.

#![allow(unsafe_code)]

use core::alloc::{GlobalAlloc, Layout};
use core::ptr::{self, NonNull};

use crate::chunk::HEADER;
use crate::heap::{self, Caller, FreedBy};
use crate::os::{c_library, tls};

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

static_assertions::const_assert_eq!(c_library::USUAL_ALIGNMENT, HEADER);

// The fast paths again, for a shared library, which must ask the loader for the thread's cache.

#[inline(never)]
extern "C" fn allocate_indirectly(size: usize) -> Option<NonNull<u8>> {
    heap::allocate(size)
}

#[inline(never)]
extern "C" fn allocate_zeroed_indirectly(size: usize) -> Option<NonNull<u8>> {
    heap::allocate_zeroed(size)
}

/// # Safety
/// As for [`heap::reallocate`].
#[inline(never)]
unsafe extern "C" fn reallocate_indirectly(
    block: NonNull<u8>,
    size: usize,
    align: usize,
) -> Option<NonNull<u8>> {
    // SAFETY: the block is live, with that alignment.
    unsafe { heap::reallocate(block, size, align, FreedBy::Size) }
}

/// # Safety
/// As for [`heap::free_exact`].
#[inline(never)]
unsafe extern "C" fn free_indirectly(block: NonNull<u8>, size: usize) {
    // SAFETY: the caller gives up a block that was sized to be freed by its size.
    unsafe { heap::free_exact(block, size) }
}

// SAFETY: the heap hands out disjoint blocks of at least the size and alignment asked for, and
// never unwinds.
unsafe impl GlobalAlloc for Tapmalloc {
    #[inline(always)]
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        raw(match layout.align() {
            align if align <= tls::direct_alignment() => heap::allocate(layout.size()),
            ..=HEADER => allocate_indirectly(layout.size()),
            align => heap::allocate_aligned(layout.size(), align),
        })
    }

    #[inline]
    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        raw(match layout.align() {
            align if align <= tls::direct_alignment() => heap::allocate_zeroed(layout.size()),
            ..=HEADER => allocate_zeroed_indirectly(layout.size()),
            align => heap::allocate_slowly(layout.size(), align, true),
        })
    }

    #[inline(always)]
    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        // SAFETY: the block is live with this layout, and `realloc` keeps small blocks exact.
        unsafe {
            match layout.align() {
                align if align <= tls::direct_alignment() => {
                    heap::free_exact(NonNull::new_unchecked(block), layout.size());
                }
                ..=HEADER => free_indirectly(NonNull::new_unchecked(block), layout.size()),
                _ => heap::free_sized(block, layout.size()),
            }
        }
    }

    #[inline]
    unsafe fn realloc(&self, block: *mut u8, layout: Layout, size: usize) -> *mut u8 {
        // SAFETY: the block is live, and so not null, with this layout.
        raw(unsafe {
            let (block, align) = (NonNull::new_unchecked(block), layout.align());
            match align <= tls::direct_alignment() {
                true => heap::reallocate(block, size, align, FreedBy::Size),
                false => reallocate_indirectly(block, size, align),
            }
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
