//! The checker reports each kind of damage that a program can do, and passes once it is undone.

use std::alloc::{GlobalAlloc, Layout};

use tapmalloc::Tapmalloc;
use tapmalloc::internal::c;

/// Inverts the word at `place`, expects a report that has `expected` in it, and undoes that.
///
/// # Safety
/// The word is mapped.
#[track_caller]
unsafe fn assert_reported(place: *mut u8, expected: &str) {
    // SAFETY: the word is mapped, and only the checker sees the word changed.
    let invert = || unsafe { place.cast::<usize>().write(!place.cast::<usize>().read()) };
    tapmalloc::check().unwrap();
    invert();
    let report = tapmalloc::check().unwrap_err().to_string();
    assert!(report.contains(expected), "{report}");
    assert!(!c::check());
    invert();
    tapmalloc::check().unwrap();
}

/// Three blocks that follow each other, unless they are small or huge.
fn three(size: usize) -> [*mut u8; 3] {
    [(); 3].map(|()| c::malloc(size).cast())
}

isolated! {
    fn an_overflow_past_a_middle_or_large_block() {
        for block in [5000, 100_000].into_iter().flat_map(three) {
            // SAFETY: the next header follows the block.
            unsafe { assert_reported(block.add(c::malloc_usable_size(block.cast())), "header") };
        }
    }

    fn an_overflow_out_of_a_slab() {
        let mut blocks: Vec<*mut u8> = (0..3000).map(|_| c::malloc(64).cast()).collect();
        blocks.sort_unstable();
        let gap = blocks.windows(2).find(|pair| pair[0].wrapping_add(64) != pair[1]);
        // SAFETY: a header follows the last block of a slab. Its first word is not in use.
        unsafe { assert_reported(gap.unwrap()[0].add(64 + 8), "header") };
    }

    fn a_write_before_a_direct_map() {
        let [block, ..] = three(8 << 20);
        for offset in [16, 24, 32] {
            // SAFETY: the header is before the block.
            unsafe { assert_reported(block.sub(offset), "direct map") };
        }
    }

    fn a_write_to_a_freed_large_block() {
        let [_, block, _] = three(100_000);
        // SAFETY: the block is live, and stays mapped between its neighbours.
        unsafe {
            let last = c::malloc_usable_size(block.cast()) - 8;
            c::free(block.cast());
            for offset in [0, 8, 16, 24, last] {
                assert_reported(block.add(offset), "corrupt heap");
            }
        }
    }

    fn a_dealloc_with_the_wrong_size() {
        let layout = |size| Layout::from_size_align(size, 8).unwrap();
        // SAFETY: the mistake leaves a block in the wrong bin, from which nothing takes it.
        unsafe {
            let block = Tapmalloc.alloc(layout(48));
            Tapmalloc.dealloc(Tapmalloc.alloc(layout(200)), layout(200));
            Tapmalloc.dealloc(block, layout(200));
        }
        let report = tapmalloc::check().unwrap_err().to_string();
        assert!(report.contains("of its class"), "{report}");
    }

    fn a_free_inside_a_small_block() {
        let [block, ..] = three(200);
        // SAFETY: the mistake leaves a false block in a cache bin, from which nothing takes it.
        unsafe { c::free(block.add(16).cast()) };
        let report = tapmalloc::check().unwrap_err().to_string();
        assert!(report.contains("of its class"), "{report}");
    }

    fn a_small_block_that_was_freed_twice() {
        let [block, other, _] = three(200);
        // SAFETY: the mistake leaves a block on two lists, from which nothing takes it.
        unsafe {
            c::free(block.cast());
            tapmalloc::trim();
            c::free(other.cast());
            c::free(block.cast());
        }
        let report = tapmalloc::check().unwrap_err().to_string();
        assert!(report.contains("free"), "{report}");
    }
}
