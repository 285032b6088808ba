//! Anonymous memory: mapping it, resizing it and giving it back.

use core::ffi::{c_int, c_void};
use core::ptr::{self, NonNull};
use core::sync::atomic::{AtomicU8, AtomicUsize, Ordering::Relaxed};

use super::{bypass, errno};

/// The size of a page, as the running kernel has it.
#[inline]
pub(crate) fn page_size() -> usize {
    static SIZE: AtomicUsize = AtomicUsize::new(0);
    let mut size = SIZE.load(Relaxed);
    if size == 0 {
        size = ask_page_size();
        SIZE.store(size, Relaxed);
    }
    size
}

#[cold]
#[inline(never)]
fn ask_page_size() -> usize {
    super::process::auxiliary(libc::AT_PAGESZ)
}

/// Whole pages of address space.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(C)]
pub(crate) struct PageRange {
    pub(crate) start: NonNull<u8>,
    pub(crate) length: usize,
}

impl PageRange {
    /// The whole pages among the `length` bytes at `start`, if there are any.
    pub(crate) fn within(start: NonNull<u8>, length: usize) -> Option<Self> {
        let mask = page_size() - 1;
        let skipped = start.addr().get().wrapping_neg() & mask;
        let length = length.checked_sub(skipped)? & !mask;
        let start = NonNull::new(start.as_ptr().wrapping_add(skipped))?;
        (length > 0).then_some(Self { start, length })
    }

    pub(crate) fn address(self) -> usize {
        self.start.addr().get()
    }

    pub(crate) fn end(self) -> usize {
        self.address() + self.length
    }

    /// The first `offset` bytes, and the rest. Either may be empty.
    pub(crate) fn split_at(self, offset: usize) -> (Self, Self) {
        let offset = offset.min(self.length);
        let rest = Self {
            start: self.start.map_addr(|start| start.saturating_add(offset)),
            length: self.length - offset,
        };
        let first = Self {
            length: offset,
            ..self
        };
        (first, rest)
    }

    fn raw(self) -> *mut c_void {
        self.start.as_ptr().cast()
    }

    fn from_result(result: *mut c_void, length: usize) -> Option<Self> {
        let start = NonNull::new(result.cast()).filter(|_| result != libc::MAP_FAILED)?;
        Some(Self { start, length })
    }
}

/// The first call of one of libc's functions.
///
/// A wrapper of the function looks the real one up then, and before glibc 2.34 `dlsym` allocates. If
/// the heap called the wrapper again to serve that, the two would recurse for ever.
struct FirstCall(AtomicU8);

impl FirstCall {
    const TO_COME: u8 = 0;
    const UNDER_WAY: u8 = 1;
    const OVER: u8 = 2;

    const fn new() -> Self {
        Self(AtomicU8::new(Self::TO_COME))
    }

    /// Makes the call, unless the first has not yet returned.
    fn unless_under_way<T>(&self, call: impl FnOnce() -> T) -> Option<T> {
        match self.0.load(Relaxed) {
            Self::UNDER_WAY => return None,
            Self::TO_COME => self.0.store(Self::UNDER_WAY, Relaxed),
            _ => return Some(call()),
        }
        let result = call();
        self.0.store(Self::OVER, Relaxed);
        Some(result)
    }
}

/// Maps `length` bytes of zeros, at `hint` if that is not 0 and nothing is there.
pub(crate) fn map(hint: usize, length: usize) -> Option<PageRange> {
    map_with(0, hint, length)
}

/// As [`map`], with no huge pages from Linux 6.7 on, which is all that `MAP_STACK` does.
pub(crate) fn map_small_pages(hint: usize, length: usize) -> Option<PageRange> {
    map_with(libc::MAP_STACK, hint, length)
}

fn map_with(flags: c_int, hint: usize, length: usize) -> Option<PageRange> {
    static FIRST: FirstCall = FirstCall::new();
    let protection = libc::PROT_READ | libc::PROT_WRITE;
    let flags = flags | libc::MAP_PRIVATE | libc::MAP_ANONYMOUS;
    let place = ptr::without_provenance_mut(hint);
    // SAFETY: without `MAP_FIXED` the kernel replaces nothing.
    let through_libc = || unsafe { libc::mmap(place, length, protection, flags, -1, 0) };
    let result = FIRST.unless_under_way(|| errno::preserve(through_libc));
    let result = result.unwrap_or_else(|| {
        let arguments = [
            hint,
            length,
            protection as usize,
            flags as usize,
            usize::MAX,
            0,
        ];
        // SAFETY: it is the same call. Any error becomes `MAP_FAILED`.
        let result = unsafe { bypass::system_call(libc::SYS_mmap, arguments) };
        ptr::with_exposed_provenance_mut(result.max(-1) as usize)
    });
    PageRange::from_result(result, length)
}

/// Unmaps `range`. The kernel refuses when that would split a mapping past its limit on them.
///
/// # Safety
/// The caller owns `range`, and nothing uses it again if this succeeds.
pub(crate) unsafe fn unmap(range: PageRange) -> bool {
    // SAFETY: the caller gives the range up.
    errno::preserve(|| unsafe { libc::munmap(range.raw(), range.length) == 0 })
}

/// Resizes `range`, which may move only if it grows. On failure it stays as it was.
///
/// # Safety
/// The caller owns `range`, and uses only the result if this succeeds.
pub(crate) unsafe fn remap(range: PageRange, length: usize) -> Option<PageRange> {
    // Given leave, qemu moves a mapping even to shrink it, and a block would lose its alignment.
    let flags = if length > range.length {
        libc::MREMAP_MAYMOVE
    } else {
        0
    };
    // SAFETY: the caller owns the range, and without `MREMAP_FIXED` nothing else is replaced.
    let result =
        errno::preserve(|| unsafe { libc::mremap(range.raw(), range.length, length, flags) });
    PageRange::from_result(result, length)
}

/// Gives the pages of `range` back and keeps the addresses. Locked pages refuse, and some emulators
/// claim success and do nothing.
///
/// # Safety
/// The caller owns `range` and needs none of its contents.
pub(crate) unsafe fn purge(range: PageRange) -> bool {
    // SAFETY: the range is ours to discard.
    unsafe { advise(range, libc::MADV_DONTNEED).is_ok() }
}

/// Asks for transparent huge pages under `range`, or for none.
pub(crate) fn set_huge_pages(range: PageRange, wanted: bool) -> bool {
    let advice = if wanted {
        libc::MADV_HUGEPAGE
    } else {
        libc::MADV_NOHUGEPAGE
    };
    static FIRST: FirstCall = FirstCall::new();
    let arguments = [range.address(), range.length, advice as usize];
    // SAFETY: this advice changes no contents.
    unsafe {
        (FIRST.unless_under_way(|| advise(range, advice).is_ok()))
            .unwrap_or_else(|| bypass::system_call(libc::SYS_madvise, arguments) == 0)
    }
}

/// Faults `range` in with one call. Kernels before 5.14 refuse with `EINVAL`.
pub(crate) fn populate(range: PageRange) -> Result<(), c_int> {
    // SAFETY: this advice changes no contents.
    unsafe { advise(range, libc::MADV_POPULATE_WRITE) }
}

/// # Safety
/// If `advice` discards contents, the caller owns `range` and needs none of them.
unsafe fn advise(range: PageRange, advice: c_int) -> Result<(), c_int> {
    errno::preserve(|| {
        // SAFETY: whatever the advice discards is the caller's, and not needed.
        let result = unsafe { libc::madvise(range.raw(), range.length, advice) };
        if result == 0 {
            Ok(())
        } else {
            Err(errno::get())
        }
    })
}
