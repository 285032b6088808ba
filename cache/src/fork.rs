//! Telling the child of a fork from its parent, on Linux without a system call.
//!
//! A child's registrations pin its parent's pages, and its copy of a lock may be held for good.
//!
//! Each process numbers itself in a page that the kernel wipes in a child, even one that runs no
//! fork handlers, as after `_Fork` or `clone`. A fork handler does the same for emulators that
//! ignore `MADV_WIPEONFORK`. Where it is refused, as under gVisor or on another Unix, the process's id is asked each
//! time. Nothing here waits, so a child cannot hang on it.

#![allow(unsafe_code)]

use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicPtr, AtomicUsize};
use std::{process, ptr};

/// Null, or where this process's number is. That is 0 until it makes its first cache.
static NUMBER: AtomicPtr<AtomicUsize> = AtomicPtr::new(ptr::null_mut());
/// Where it is if the kernel wipes no page.
static WITHOUT_A_PAGE: AtomicUsize = AtomicUsize::new(0);
/// No ancestor has a higher number.
static LAST_NUMBER: AtomicUsize = AtomicUsize::new(0);

/// A process, among its ancestors and descendants.
#[derive(Clone, Copy)]
pub(crate) struct Process {
    place: &'static AtomicUsize,
    number: usize,
    /// Its id, if a child may still have the number.
    id: Option<u32>,
}

impl Process {
    pub(crate) fn current() -> Self {
        let place = place().unwrap_or_else(make_place);
        _ = place.compare_exchange(0, LAST_NUMBER.fetch_add(1, SeqCst) + 1, SeqCst, SeqCst);
        let number = place.load(SeqCst);
        // Only Unix forks, and some other systems have no ids.
        let id = (cfg!(unix) && ptr::eq(place, &WITHOUT_A_PAGE)).then(process::id);
        Self { place, number, id }
    }

    #[inline]
    pub(crate) fn is_current(self) -> bool {
        self.place.load(SeqCst) == self.number && self.id.is_none_or(|id| id == process::id())
    }
}

fn place() -> Option<&'static AtomicUsize> {
    // SAFETY: it is null, a static, or a page that is never unmapped.
    unsafe { NUMBER.load(SeqCst).as_ref() }
}

/// Threads that race each register a handler and map a page, and all use the first one's.
fn make_place() -> &'static AtomicUsize {
    let new = ptr::from_ref(wiped_on_fork().unwrap_or(&WITHOUT_A_PAGE)).cast_mut();
    _ = NUMBER.compare_exchange(ptr::null_mut(), new, SeqCst, SeqCst);
    place().unwrap_or(&WITHOUT_A_PAGE)
}

#[cfg(not(target_os = "linux"))]
fn wiped_on_fork() -> Option<&'static AtomicUsize> {
    None
}

#[cfg(target_os = "linux")]
fn wiped_on_fork() -> Option<&'static AtomicUsize> {
    use tapmalloc::hooks::orig;

    extern "C" fn in_child() {
        place().inspect(|place| place.store(0, SeqCst));
    }
    // SAFETY: the handler takes no lock, and libc forgets it if this object is unloaded.
    unsafe { libc::pthread_atfork(None, None, Some(in_child)) };
    let (size, protection) = (size_of::<AtomicUsize>(), libc::PROT_READ | libc::PROT_WRITE);
    let flags = libc::MAP_PRIVATE | libc::MAP_ANONYMOUS;
    // SAFETY: the page is new and stays mapped, and zeros are a valid atomic.
    unsafe {
        let page = orig::mmap(ptr::null_mut(), size, protection, flags, -1, 0);
        let is_wiped =
            page != libc::MAP_FAILED && orig::madvise(page, size, libc::MADV_WIPEONFORK) == 0;
        is_wiped.then(|| &*page.cast())
    }
}
