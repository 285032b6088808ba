//! Hear from the kernel of releases that no hook can see: inline system calls, io_uring's
//! `madvise`, other `dlmopen` namespaces.
//!
//! [`watch`] the pages that you pin, and call [`barrier`] before each use of what their release
//! would invalidate. It sends the subscribers of `VM_UNMAPPED` an event for each release since the
//! last, with [`Flags::LATE`](crate::events::Flags::LATE). A release that a hook saw comes twice.
//!
//! This uses `userfaultfd`, which needs Linux 5.11 (on aarch64, 6.10) and no privilege, and starts
//! one thread. The kernel does not report `MADV_GUARD_INSTALL`, `shmdt`, `SHM_REMAP`,
//! `remap_file_pages`, or pages that a file loses.

mod error;

use core::ffi::c_void;

pub use self::error::Error;
use crate::event::pages;
use crate::monitor::{self, Failure};

/// Starts the backstop now, as the first [`watch`] would. Not for use in a handler.
#[doc(hidden)]
pub fn start() -> Result<(), Error> {
    monitor::start().map_err(Error::of)
}

/// Watches the mappings that hold the `size` bytes at `address`, until they are unmapped. Each
/// release in them then waits for the backstop's thread. The child of a `fork` inherits no watch,
/// and its first [`barrier`] reports every address.
///
/// The first call starts that thread, and so fails in a handler.
pub fn watch(address: *const c_void, size: usize) -> Result<(), Error> {
    let pages = pages::covering(address.addr(), size);
    if pages.is_empty() {
        return Err(Error::Unwatchable(libc::EINVAL));
    }
    monitor::watch(pages).map_err(Error::of)
}

/// Delivers the releases of watched pages that began before this call, on this thread, or waits
/// for the thread that is delivering them. So hold no lock that a handler takes.
///
/// It makes one system call if the backstop has started, and none if not.
pub fn barrier() {
    monitor::barrier();
}

impl Error {
    fn of(failure: Failure) -> Self {
        match failure {
            Failure::Open(errno) => Self::Refused(errno),
            Failure::Thread(errno) => Self::NoThread(errno),
            Failure::Watch(libc::EBUSY) => Self::Busy,
            Failure::Watch(errno) => Self::Unwatchable(errno),
        }
    }
}
