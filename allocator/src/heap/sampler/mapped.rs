//! Tables that come straight from the kernel, past hooks and wrappers, and cost only what is touched.

use core::ffi::c_int;
use core::mem::ManuallyDrop;
use core::ops::{Deref, DerefMut};
use core::ptr::{self, NonNull};

use crate::heap::vm::pages;
use crate::os::memory::page_size;
use crate::os::raw;

/// A `T` in a mapping of its own, until this drops.
pub(crate) struct Mapped<T>(NonNull<T>);

// SAFETY: it owns the value.
unsafe impl<T: Send> Send for Mapped<T> {}

impl<T> Mapped<T> {
    /// `None` if the kernel refuses.
    ///
    /// # Safety
    /// Zeros are a valid `T`, by the time that it is first used.
    pub(crate) unsafe fn zeroed() -> Option<Self> {
        let flags = libc::MAP_PRIVATE | libc::MAP_ANONYMOUS | libc::MAP_NORESERVE | libc::MAP_STACK;
        let arguments = [
            0,
            size_of::<T>(),
            libc::PROT_NONE as usize,
            flags as usize,
            usize::MAX,
        ];
        // SAFETY: without `MAP_FIXED` the kernel replaces nothing.
        let start = unsafe { raw::call(libc::SYS_mmap, arguments) }.ok()?;
        let this = Self(NonNull::new(ptr::with_exposed_provenance_mut(start))?);
        // SAFETY: each call concerns only the new mapping, which holds nothing yet.
        let call = |number, argument: c_int| unsafe {
            raw::call(number, [start, size_of::<T>(), argument as usize])
        };
        // After `mlockall`, which this refusal gives away, all of it would become resident.
        if call(libc::SYS_madvise, libc::MADV_DONTNEED).is_err() {
            _ = call(libc::SYS_munlock, 0);
        }
        // Huge pages would make a sparse table resident. This call is made only where the heap makes it.
        if pages::may_refuse_huge_pages() {
            _ = call(libc::SYS_madvise, libc::MADV_NOHUGEPAGE);
        }
        call(libc::SYS_mprotect, libc::PROT_READ | libc::PROT_WRITE)
            .ok()
            .map(|_| this)
    }

    /// Keeps the mapping for good.
    pub(super) fn leak(self) -> NonNull<T> {
        ManuallyDrop::new(self).0
    }
}

/// Gives back the whole pages of `value`, which then may or may not be zeros.
///
/// # Safety
/// It was a [`Mapped`], and means the same with any of its pages zeroed.
pub(super) unsafe fn purge<T>(value: NonNull<T>) {
    let length = size_of::<T>().next_multiple_of(page_size());
    let advice = [value.addr().get(), length, libc::MADV_DONTNEED as usize];
    // SAFETY: the pages are the value's, and zeros will do there.
    _ = unsafe { raw::call(libc::SYS_madvise, advice) };
}

impl<T> Deref for Mapped<T> {
    type Target = T;

    fn deref(&self) -> &T {
        // SAFETY: the value is valid, and this owns it.
        unsafe { self.0.as_ref() }
    }
}

impl<T> DerefMut for Mapped<T> {
    fn deref_mut(&mut self) -> &mut T {
        // SAFETY: the value is valid, and this owns it.
        unsafe { self.0.as_mut() }
    }
}

impl<T> Drop for Mapped<T> {
    fn drop(&mut self) {
        // SAFETY: the mapping is this one's, and nothing borrows from it any more.
        unsafe { raw::unmap(self.0.addr().get(), size_of::<T>()) }
    }
}
