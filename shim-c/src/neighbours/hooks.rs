//! A list of hooks that is made at run time, in pages that only a process that needs it maps.

use core::ffi::CStr;
use core::mem::MaybeUninit;
use core::{ptr, slice};

use tapmalloc::hooks::orig;
use tapmalloc::internal::reloc::{self, Hook, Object};
use tapmalloc::internal::report;

/// Room for `count` values, for as long as the process lasts. On the heap it would look like a leak.
pub(super) fn room_for<T>(count: usize) -> Option<&'static mut [MaybeUninit<T>]> {
    let (size, protection) = (count * size_of::<T>(), libc::PROT_READ | libc::PROT_WRITE);
    let flags = libc::MAP_PRIVATE | libc::MAP_ANONYMOUS;
    // SAFETY: the pages are new, are aligned for any `T`, and are never unmapped.
    unsafe {
        let pages = orig::mmap(ptr::null_mut(), size, protection, flags, -1, 0);
        (pages != libc::MAP_FAILED).then(|| slice::from_raw_parts_mut(pages.cast(), count))
    }
}

/// Hooks on the functions that one object defines.
pub(super) struct Hooks {
    object: &'static CStr,
    unused: slice::IterMut<'static, MaybeUninit<Hook>>,
    /// The first `count` are filled in.
    list: &'static mut [MaybeUninit<&'static Hook>],
    count: usize,
}

impl Hooks {
    /// `object` comes before libc, so it was loaded at start and stays.
    pub(super) fn on(object: &Object, capacity: usize) -> Option<Self> {
        Some(Self {
            // SAFETY: the loader keeps the path as long as the object, which is never unloaded.
            object: unsafe { CStr::from_ptr(object.path().as_ptr()) },
            unused: room_for(capacity)?.iter_mut(),
            list: room_for(capacity)?,
            count: 0,
        })
    }

    /// # Safety
    /// `replacement` has the type of the function `name`, keeps its contract, and stays loaded.
    #[inline(never)]
    pub(super) unsafe fn add(&mut self, name: &'static CStr, replacement: *const ()) {
        if let (Some(place), Some(entry)) = (self.unused.next(), self.list.get_mut(self.count)) {
            entry.write(place.write(Hook::new(name, replacement).defined_in(self.object)));
            self.count += 1;
        }
    }

    /// Puts them all in, or else reports the `consequence` and returns false.
    pub(super) fn install(self, consequence: &str) -> bool {
        // SAFETY: that many entries are filled in, each with a replacement that `add` was promised
        // to be fit.
        let outcome = unsafe {
            reloc::redirect(slice::from_raw_parts(self.list.as_ptr().cast(), self.count))
        };
        if let Err(error) = outcome {
            report(format_args!("{consequence}: {error}"));
        }
        outcome.is_ok()
    }
}
