//! Why the backstop refused.

use core::ffi::c_int;
use core::fmt;

/// Why pages are not watched.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Error {
    /// The kernel refused `userfaultfd`, with this `errno`: `EOPNOTSUPP` if it has no write
    /// protection.
    Refused(c_int),
    /// The backstop's thread could not be started, with this `errno`: `EDEADLK` in a handler.
    NoThread(c_int),
    /// Another `userfaultfd` watches some of the pages.
    Busy,
    /// The kernel cannot watch these pages, with this `errno`.
    Unwatchable(c_int),
    /// The target is not [native](crate::IS_NATIVE).
    Unsupported,
}

impl fmt::Display for Error {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            #[cfg(native)]
            Self::Refused(libc::EOPNOTSUPP) => out.write_str(
                "this kernel's userfaultfd has no write protection; on aarch64 it needs Linux 6.10",
            ),
            Self::Refused(errno) => write!(
                out,
                "the kernel refused userfaultfd (errno {errno}); it needs Linux 5.11, a free \
                 descriptor, and a seccomp policy that allows it"
            ),
            #[cfg(native)]
            Self::NoThread(libc::EDEADLK) => out.write_str(
                "a handler may not start the backstop's thread; make the first watch outside one",
            ),
            Self::NoThread(errno) => write!(
                out,
                "the backstop's thread did not start (errno {errno}); raise the limit on threads"
            ),
            Self::Busy => {
                out.write_str("another userfaultfd watches these pages; do not cache them")
            }
            Self::Unwatchable(errno) => write!(
                out,
                "the kernel cannot watch these pages (errno {errno}), which may be unmapped or a \
                 file's; do not cache them"
            ),
            Self::Unsupported => out
                .write_str("tapmalloc has no backstop on this target; check tapmalloc::IS_NATIVE"),
        }
    }
}

impl core::error::Error for Error {}
