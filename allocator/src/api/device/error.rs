//! Why a request about device memory was refused.

use core::fmt;

use super::Vendor;

/// Why a request was refused.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Error {
    /// The name is empty or too long.
    BadName,
    /// 32 types have been registered already.
    TooManyTypes,
    /// Host memory has no provider.
    HostType,
    /// The range is empty, wraps, or runs past the end of its buffer.
    BadRange,
    /// No allocation starts at the address.
    NoAllocation,
    /// The system has no memory to give.
    OutOfMemory,
    /// The vendor's library is not loaded and cannot be.
    NoLibrary(Vendor),
    /// `TAPMALLOC_MMAP_HOOK_MODE` is `none`.
    HooksOff,
    /// The system kept a page from being written.
    HooksRefused,
    /// The target is not [native](crate::IS_NATIVE).
    Unsupported,
}

impl fmt::Display for Error {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(match self {
            Self::BadName => "a memory type's name must have 1 to 31 bytes",
            Self::TooManyTypes => "32 memory types are registered; tell devices apart by number",
            Self::HostType => "host memory has no provider; register a memory type of your own",
            Self::BadRange => "the range is empty or out of bounds; check its offset and size",
            Self::NoAllocation => "no allocation starts there; pass the address it was told with",
            Self::OutOfMemory => "the system has no memory to give; free some and try again",
            Self::NoLibrary(Vendor::Cuda) => {
                "libcuda.so.1 cannot be loaded; install NVIDIA's driver, or load it first"
            }
            Self::NoLibrary(Vendor::Hip) => {
                "libamdhip64.so cannot be loaded; put it on the library path, or load it first"
            }
            Self::HooksOff => "hooks are off; unset TAPMALLOC_MMAP_HOOK_MODE",
            Self::HooksRefused => "the system refused the hooks; tell of allocations yourself",
            Self::Unsupported => {
                "tapmalloc has no device memory on this target; check tapmalloc::IS_NATIVE"
            }
        })
    }
}

impl core::error::Error for Error {}
