//! What differs between C libraries, and between versions of one. No other module asks which it is.
//!
//! `glibc` and `musl` have the same items. The version is found out at run time, since one binary
//! serves from glibc 2.17 on. What the `reloc` crate needs too is in its module of this name.

pub(crate) mod bytes;
#[cfg(target_env = "gnu")]
mod glibc;
#[cfg(target_env = "musl")]
mod musl;
#[cfg(feature = "record")]
pub(crate) mod threads;

pub(crate) use tapmalloc_reloc::c_library::is_single_threaded;

#[cfg(target_env = "gnu")]
pub use self::glibc::*;
#[cfg(target_env = "musl")]
pub use self::musl::*;

/// What `malloc` aligns every block to, in both.
pub(crate) const USUAL_ALIGNMENT: usize = 16;

/// What the heap does around a `fork` in a process that has had several threads. Each C library
/// calls these in its own way, since its own locks must be taken before the heap's.
pub(crate) trait HeapLocks {
    /// # Safety
    /// The calling thread is about to fork, and then calls one of the two that release.
    unsafe fn hold();
    /// Whether the calling thread has called [`hold`](Self::hold), and not released since.
    fn are_held() -> bool;
    /// # Safety
    /// The calling thread holds the locks.
    unsafe fn release_in_parent();
    /// # Safety
    /// The calling thread holds the locks, and is the only one.
    unsafe fn release_in_child();
    /// Comes after the release, when libc can start threads again.
    fn resume_in_child();
}
