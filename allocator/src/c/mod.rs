//! The malloc family with the meaning that C programs expect, which is glibc's.
//!
//! Nothing here is exported by itself: [`export_malloc!`](crate::export_malloc) does that, for the
//! shared and static libraries and for the `override` feature.

#![allow(unsafe_code)]

mod export;
mod info;

use core::ffi::{c_int, c_void};
use core::ptr::{self, NonNull};

pub use self::info::{Totals, mallinfo, mallinfo2, malloc_info, malloc_stats, totals};
use crate::chunk::HEADER;
use crate::heap::{self, Caller, FreedBy};
use crate::os::errno;
use crate::os::memory::page_size;

#[inline(always)]
fn raw(block: Option<NonNull<u8>>) -> *mut c_void {
    block.map_or(ptr::null_mut(), |block| block.as_ptr().cast())
}

#[cold]
fn refuse(error: c_int) -> *mut c_void {
    errno::set(error);
    ptr::null_mut()
}

/// `malloc`.
#[inline(always)]
pub fn malloc(size: usize) -> *mut c_void {
    raw(heap::allocate(size))
}

/// The fast path of `malloc` alone: null means only that `malloc` has more to do.
#[inline(always)]
pub fn try_malloc(size: usize) -> *mut c_void {
    raw(heap::try_allocate(size))
}

/// `free`.
///
/// # Safety
/// `block` is null or live, and is not used again.
#[inline(always)]
pub unsafe fn free(block: *mut c_void) {
    // SAFETY: the block is null or live, and the caller gives it up.
    unsafe { heap::free(block.cast()) }
}

/// `free_sized`. Only `TAPMALLOC_CHECK` looks at the size.
///
/// # Safety
/// As for [`free`].
#[inline(always)]
pub unsafe fn free_sized(block: *mut c_void, size: usize) {
    // SAFETY: the block is null or live, and the caller gives it up.
    unsafe { heap::free_sized(block.cast(), size) }
}

/// `free_aligned_sized`.
///
/// # Safety
/// As for [`free`].
#[inline(always)]
pub unsafe fn free_aligned_sized(block: *mut c_void, _align: usize, size: usize) {
    // SAFETY: the block is null or live, and the caller gives it up.
    unsafe { free_sized(block, size) }
}

/// `calloc`.
#[inline(always)]
pub fn calloc(count: usize, size: usize) -> *mut c_void {
    raw(heap::allocate_zeroed(count.saturating_mul(size)))
}

/// `realloc`. Size 0 frees the block.
///
/// # Safety
/// As for [`free`].
#[inline(always)]
pub unsafe fn realloc(block: *mut c_void, size: usize) -> *mut c_void {
    // SAFETY: the block is null or live, and the caller gives it up.
    unsafe {
        match NonNull::new(block.cast()) {
            None => malloc(size),
            Some(block) if size == 0 => free_for_null(block),
            Some(block) => raw(heap::reallocate(block, size, HEADER, FreedBy::Address)),
        }
    }
}

/// Out of line, so that `realloc` needs no stack frame.
///
/// # Safety
/// As for [`free`].
#[inline(never)]
unsafe extern "C" fn free_for_null(block: NonNull<u8>) -> *mut c_void {
    // SAFETY: the block is null or live, and the caller gives it up.
    unsafe { heap::free(block.as_ptr()) };
    // The compiler would return a constant from the caller, and so make no tail call.
    core::hint::black_box(ptr::null_mut())
}

/// `memalign`, which rounds the alignment up to a power of two.
#[inline]
pub fn memalign(align: usize, size: usize) -> *mut c_void {
    match align.checked_next_power_of_two() {
        Some(..=HEADER) => malloc(size),
        Some(align) => raw(heap::allocate_aligned(size, align)),
        None => refuse(libc::EINVAL),
    }
}

/// `aligned_alloc`.
#[inline]
pub fn aligned_alloc(align: usize, size: usize) -> *mut c_void {
    if align.is_power_of_two() {
        memalign(align, size)
    } else {
        refuse(libc::EINVAL)
    }
}

/// [`aligned_alloc`], with `size` bytes of zeros.
#[inline]
pub fn calloc_aligned(align: usize, size: usize) -> *mut c_void {
    match align {
        _ if !align.is_power_of_two() => refuse(libc::EINVAL),
        ..=HEADER => calloc(1, size),
        _ => raw(heap::allocate_slowly(size, align, true)),
    }
}

/// `posix_memalign`.
///
/// # Safety
/// `output` is writable.
#[inline]
pub unsafe fn posix_memalign(output: *mut *mut c_void, align: usize, size: usize) -> c_int {
    if !align.is_power_of_two() || align < size_of::<usize>() {
        return libc::EINVAL;
    }
    let block = memalign(align, size);
    if block.is_null() {
        return libc::ENOMEM;
    }
    // SAFETY: `output` is writable.
    unsafe { output.write(block) };
    0
}

/// `valloc`.
pub fn valloc(size: usize) -> *mut c_void {
    memalign(page_size(), size)
}

/// `pvalloc`.
pub fn pvalloc(size: usize) -> *mut c_void {
    valloc(
        size.checked_next_multiple_of(page_size())
            .unwrap_or(usize::MAX),
    )
}

/// `malloc_usable_size`.
///
/// # Safety
/// `block` is null or live.
#[inline]
pub unsafe fn malloc_usable_size(block: *mut c_void) -> usize {
    // With a closure, the compiler would move the work out of the code that `layout.ld` keeps together.
    match NonNull::new(block.cast()) {
        // SAFETY: the block is live.
        Some(block) => unsafe { heap::usable_size(block) },
        None => 0,
    }
}

/// `mallopt`.
pub fn mallopt(parameter: c_int, value: c_int) -> c_int {
    heap::set_parameter(parameter, value);
    1
}

/// `malloc_trim`.
pub fn malloc_trim(pad: usize) -> c_int {
    c_int::from(heap::trim(Caller::Freeing, pad) > 0)
}

/// True if `address` is in an arena, or is that of a block with a mapping of its own.
pub fn owns(address: *const c_void) -> bool {
    heap::owns(address.addr())
}

/// Runs the checker, and reports on standard error what it finds. True if the heap is sound.
pub fn check() -> bool {
    let report = |corruption| crate::os::line::report(format_args!("{corruption}"));
    heap::inspect::check().map_err(report).is_ok()
}

/// Ends a C++ program whose `new` has failed with no C++ library at hand to throw.
pub fn stop_without_memory(size: usize) -> ! {
    crate::os::line::abort(format_args!(
        "out of memory in operator new, for {size} bytes"
    ))
}
