//! The names by which a program asks jemalloc or tcmalloc for its totals, or to purge.
//!
//! Each call goes to the allocator itself first, which judges the name and the arguments, and
//! answers for the blocks that it still has. Then our heap's figure is added, or our heap is purged.

use core::ffi::{CStr, c_char, c_int};
use core::slice;
use core::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use tapmalloc::internal::c;

/// What one of jemalloc's names asks for.
#[derive(Clone, Copy)]
enum Request {
    Allocated,
    Active,
    Resident,
    Mapped,
    Retained,
    Purge,
    Decay,
}

const REQUESTS: [Request; 7] = {
    use Request::*;
    [Allocated, Active, Resident, Mapped, Retained, Purge, Decay]
};

/// For each request, 0 or the [`key`] of its MIB. A program can have a MIB only by asking for it.
static KEYS: [AtomicUsize; REQUESTS.len()] = [const { AtomicUsize::new(0) }; _];

impl Request {
    fn named(name: &[u8]) -> Option<Self> {
        let is_of_arena = name.starts_with(b"arena.");
        Some(match name {
            b"stats.allocated" => Self::Allocated,
            b"stats.active" => Self::Active,
            b"stats.resident" => Self::Resident,
            b"stats.mapped" => Self::Mapped,
            b"stats.retained" => Self::Retained,
            _ if is_of_arena && name.ends_with(b".purge") => Self::Purge,
            _ if is_of_arena && name.ends_with(b".decay") => Self::Decay,
            _ => return None,
        })
    }

    /// # Safety
    /// jemalloc has just served this request with `answer`, which for a figure is null or a `size_t`.
    unsafe fn serve(self, answer: *mut usize) {
        let totals = match self {
            Self::Purge | Self::Decay => {
                tapmalloc::trim();
                return;
            }
            _ if answer.is_null() => return,
            _ => c::totals(),
        };
        let ours = match self {
            Self::Allocated => totals.allocated,
            Self::Active => totals.active,
            // What has been purged is "retained" to jemalloc, and no longer "mapped".
            Self::Retained => totals.purged,
            _ => totals.resident,
        };
        // SAFETY: jemalloc has written a `size_t` there.
        unsafe { answer.write_unaligned(answer.read_unaligned() + ours) };
    }
}

/// Names that take one of our blocks, or that count a thread's calls, which jemalloc no longer sees.
/// A jemalloc that is older, or built without statistics, lacks them too.
fn is_refused(name: &[u8]) -> bool {
    name == b"arenas.lookup"
        || name.starts_with(b"experimental.")
        || name.starts_with(b"thread.allocated")
        || name.starts_with(b"thread.deallocated")
        || name.starts_with(b"thread.peak.")
}

/// Tells the served MIBs apart, leaving out the number of an arena, which is the second of three.
fn key(mib: &[usize]) -> Option<usize> {
    match *mib {
        [first, last] | [first, _, last] if first | last < 1 << 16 => {
            Some(mib.len() << 32 | first << 16 | last)
        }
        _ => None,
    }
}

/// What `original` returns, or jemalloc's error for a name that it does not know.
fn unless_refused(name: &[u8], original: impl FnOnce() -> c_int) -> c_int {
    match is_refused(name) {
        true => libc::ENOENT,
        false => original(),
    }
}

/// `mallctl`. `answer` is null unless the caller gave both a place and its length.
///
/// # Safety
/// `name` is a C string, and `original` calls jemalloc's function with it and `answer`.
pub(super) unsafe fn by_name(
    name: *const c_char,
    answer: *mut usize,
    original: impl FnOnce() -> c_int,
) -> c_int {
    // SAFETY: the name is a C string.
    let name = unsafe { CStr::from_ptr(name) }.to_bytes();
    let error = unless_refused(name, original);
    if let (0, Some(request)) = (error, Request::named(name)) {
        // SAFETY: jemalloc has served it.
        unsafe { request.serve(answer) };
    }
    error
}

/// `mallctlnametomib`.
///
/// # Safety
/// `name` is a C string, and `original` calls jemalloc's function with these arguments.
pub(super) unsafe fn translate(
    name: *const c_char,
    mib: *const usize,
    length: *const usize,
    original: impl FnOnce() -> c_int,
) -> c_int {
    // SAFETY: the name is a C string.
    let name = unsafe { CStr::from_ptr(name) }.to_bytes();
    let error = unless_refused(name, original);
    if let (0, Some(request)) = (error, Request::named(name)) {
        // SAFETY: jemalloc has written that many numbers.
        let mib = unsafe { slice::from_raw_parts(mib, *length) };
        // With too little room, it translates only the first parts.
        let is_whole = mib.len() == name.split(|&byte| byte == b'.').count();
        if let Some(key) = key(mib).filter(|_| is_whole) {
            KEYS[request as usize].store(key, Relaxed);
        }
    }
    error
}

/// What is left to do after `mallctlbymib` has succeeded. `answer` is as for [`by_name`].
///
/// # Safety
/// jemalloc has just served the `length` numbers at `mib` with `answer`.
pub(super) unsafe fn after_mib(mib: *const usize, length: usize, answer: *mut usize) {
    // SAFETY: jemalloc has read that many numbers.
    let key = key(unsafe { slice::from_raw_parts(mib, length) });
    let is_it = |&request: &Request| Some(KEYS[request as usize].load(Relaxed)) == key;
    if let Some(request) = REQUESTS.into_iter().find(is_it) {
        // SAFETY: jemalloc has served it.
        unsafe { request.serve(answer) };
    }
}

/// Our heap's part of one of tcmalloc's numeric properties.
pub(super) fn property(name: &CStr) -> usize {
    match name.to_bytes() {
        b"generic.current_allocated_bytes" => c::totals().allocated,
        b"generic.total_physical_bytes" => c::totals().resident,
        b"generic.heap_size" => tapmalloc::stats().mapped,
        b"tcmalloc.pageheap_free_bytes" => tapmalloc::stats().releasable,
        b"tcmalloc.pageheap_unmapped_bytes" => c::totals().purged,
        b"tcmalloc.current_total_thread_cache_bytes" => tapmalloc::stats().cached,
        _ => 0,
    }
}
