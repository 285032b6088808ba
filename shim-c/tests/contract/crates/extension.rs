//! A user's `cdylib`, such as a Python extension.

use std::cell::Cell;
use std::hint::black_box;

#[global_allocator]
static GLOBAL: tapmalloc::Tapmalloc = tapmalloc::Tapmalloc;

thread_local! {
    /// More than glibc has to spare in the static TLS block.
    static SCRATCH: Cell<[u8; 2048]> = const { Cell::new([0; 2048]) };
}

/// Returns the sum of both, by way of the heap and of thread-local storage.
#[unsafe(no_mangle)]
pub extern "C" fn extension_add(first: f64, second: f64) -> f64 {
    let boxed = black_box(Box::new(first));
    SCRATCH.with(|scratch| _ = black_box(scratch));
    *boxed + second
}

const HEADER: usize = size_of::<Vec<u8>>();

/// Returns `size` bytes of a vector, which keeps its own description just before them.
#[unsafe(no_mangle)]
pub extern "C" fn extension_allocate(size: usize) -> *mut u8 {
    let mut bytes = Vec::<u8>::with_capacity(HEADER + size);
    let start = bytes.as_mut_ptr();
    // SAFETY: the vector has room for the header and `size` bytes.
    unsafe {
        start.cast::<Vec<u8>>().write_unaligned(bytes);
        start.add(HEADER)
    }
}

/// Frees a block.
///
/// # Safety
///
/// `block` came from [`extension_allocate`] and is not used again.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn extension_release(block: *mut u8) {
    // SAFETY: the header holds the vector that owns the block.
    drop(unsafe { block.sub(HEADER).cast::<Vec<u8>>().read_unaligned() });
}
