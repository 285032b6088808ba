//! Facts about the running process.

use core::ffi::{CStr, c_char, c_ulong};
use core::mem;
use core::sync::atomic::{AtomicU8, Ordering::Relaxed};

use super::errno;

unsafe extern "C" {
    safe static __libc_single_threaded: AtomicU8;
    static mut environ: *const *const c_char;
}

/// True until the process first starts a thread.
#[inline(always)]
pub(crate) fn is_single_threaded() -> bool {
    __libc_single_threaded.load(Relaxed) != 0
}

/// A value, never 0, that no other live thread has, and that the child of a `fork` inherits.
#[inline]
pub(crate) fn thread_identity() -> usize {
    // SAFETY: `pthread_self` has no preconditions.
    unsafe { libc::pthread_self() as usize }
}

/// An entry of the auxiliary vector, or 0.
pub(crate) fn auxiliary(key: c_ulong) -> usize {
    // SAFETY: `getauxval` takes any key.
    errno::preserve(|| unsafe { libc::getauxval(key) as usize })
}

/// True in set-user-id programs and the like, whose environment is not to be trusted.
pub(crate) fn is_secure() -> bool {
    auxiliary(libc::AT_SECURE) != 0
}

/// Milliseconds on a clock that never goes back and needs no system call. It ticks every few.
#[inline]
pub(crate) fn coarse_milliseconds() -> u64 {
    let now = super::time::read(libc::CLOCK_MONOTONIC_COARSE);
    now.tv_sec as u64 * 1000 + now.tv_nsec as u64 / 1_000_000
}

/// How many processors this thread may run on, if the kernel says.
pub(crate) fn processors() -> Option<usize> {
    // SAFETY: zeros are an empty set, and the call writes no more than the size it is given.
    errno::preserve(|| unsafe {
        let mut set: libc::cpu_set_t = mem::zeroed();
        let known = libc::sched_getaffinity(0, size_of_val(&set), &raw mut set) == 0;
        known.then(|| libc::CPU_COUNT(&set) as usize)
    })
}

/// The entries of an environment, each `NAME=value`.
pub(crate) struct Environment(*const *const c_char);

impl Environment {
    /// The process's environment. It is empty until libc's constructor has run.
    pub(crate) fn current() -> Self {
        // SAFETY: as with `getenv`, no other thread may change the environment meanwhile.
        Self(unsafe { environ })
    }

    /// The environment that the loader passes to a constructor.
    ///
    /// # Safety
    /// `entries` is null, or a null-terminated array of C strings that are never freed.
    pub(crate) unsafe fn from_raw(entries: *const *const c_char) -> Self {
        Self(entries)
    }
}

impl Iterator for Environment {
    type Item = &'static CStr;

    fn next(&mut self) -> Option<&'static CStr> {
        // SAFETY: the array is null or null-terminated, and libc never frees its strings.
        unsafe {
            let entry = *self.0.as_ref().filter(|entry| !entry.is_null())?;
            self.0 = self.0.add(1);
            Some(CStr::from_ptr(entry))
        }
    }
}
