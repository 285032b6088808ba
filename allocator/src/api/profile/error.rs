//! Why there is no heap profile.

use core::fmt;

/// Why a profile was not started or written.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Error {
    /// The interval was 0.
    ZeroInterval,
    /// No profile is running.
    NotRunning,
    /// The kernel refused the address space for its tables.
    OutOfMemory,
    /// The target is not [native](crate::IS_NATIVE).
    Unsupported,
}

impl fmt::Display for Error {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(match self {
            Self::ZeroInterval => {
                "the sample interval is 0; give the bytes between samples, such as 512 KiB"
            }
            Self::NotRunning => "no heap profile is running; start one, or set TAPMALLOC_SAMPLE",
            Self::OutOfMemory => {
                "no address space for the heap profile's tables; raise the process's limit on it"
            }
            Self::Unsupported => {
                "tapmalloc has no heap to profile on this target; check tapmalloc::IS_NATIVE"
            }
        })
    }
}

impl core::error::Error for Error {}
