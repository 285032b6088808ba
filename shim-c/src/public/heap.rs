//! Questions about the heap that the malloc family has no call for.

use core::ffi::{c_char, c_int, c_void};

use tapmalloc::internal::c;

/// Returns the library's version, such as "0.1.0".
#[unsafe(no_mangle)]
pub extern "C" fn tapmalloc_version() -> *const c_char {
    concat!(env!("CARGO_PKG_VERSION"), "\0").as_ptr().cast()
}

/// Returns 1 if `block` came from this heap, and 0 if it did not. It is not touched, so any
/// address will do. For a freed block or a pointer into one, either answer may come.
#[unsafe(no_mangle)]
pub extern "C" fn tapmalloc_owns(block: *const c_void) -> c_int {
    c::owns(block).into()
}

/// Walks the heap and verifies every invariant. Returns 0 if it is sound; otherwise prints what
/// is wrong on standard error and returns -1.
#[unsafe(no_mangle)]
pub extern "C" fn tapmalloc_check() -> c_int {
    if c::check() { 0 } else { -1 }
}
