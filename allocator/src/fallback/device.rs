//! Memory that the CPU may not be able to touch. On this target no provider can tell of any, so
//! every request fails with [`Error::Unsupported`] and every address is the host's.

#![allow(unused_variables, reason = "the names are part of the documentation")]

#[path = "../api/device/error.rs"]
mod error;
#[path = "../devices/vendor.rs"]
mod vendor;

use core::convert::Infallible;
use core::ffi::{CStr, c_void};
use core::fmt;

pub use self::error::Error;
pub use self::vendor::Vendor;

const NAMES: [&CStr; 6] = [
    c"host",
    c"cuda",
    c"cuda-managed",
    c"rocm",
    c"rocm-managed",
    c"software",
];

/// A kind of memory.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
#[repr(transparent)]
pub struct MemoryType(u32);

impl MemoryType {
    /// Any address that no provider has told of.
    pub const HOST: Self = Self(0);
    /// An NVIDIA GPU's.
    pub const CUDA: Self = Self(1);
    /// Migrates between the host and NVIDIA GPUs.
    pub const CUDA_MANAGED: Self = Self(2);
    /// An AMD GPU's.
    pub const ROCM: Self = Self(3);
    /// Migrates between the host and AMD GPUs.
    pub const ROCM_MANAGED: Self = Self(4);
    /// A [`SoftwareBuffer`]'s.
    pub const SOFTWARE: Self = Self(5);

    /// Fails with [`Error::Unsupported`].
    pub fn register(name: &CStr) -> Result<Self, Error> {
        Err(Error::Unsupported)
    }

    /// The type with this number.
    pub fn from_number(number: u32) -> Option<Self> {
        NAMES.get(number as usize).map(|_| Self(number))
    }

    /// Its number.
    pub const fn number(self) -> u32 {
        self.0
    }

    /// Its name, such as `cuda`.
    pub fn name(self) -> &'static CStr {
        NAMES[self.0 as usize]
    }
}

impl fmt::Debug for MemoryType {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.name().fmt(out)
    }
}

/// A range that a provider has told of.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Allocation {
    /// Where it starts.
    pub address: *mut c_void,
    /// Its bytes.
    pub size: usize,
    /// Its type.
    pub memory_type: MemoryType,
    /// Which device of that type.
    pub device: i32,
}

/// [`MemoryType::HOST`].
pub fn memory_type(address: *const c_void) -> MemoryType {
    MemoryType::HOST
}

/// `None`.
pub fn allocation(address: *const c_void) -> Option<Allocation> {
    None
}

/// Fails with [`Error::Unsupported`].
pub fn allocated(
    memory_type: MemoryType,
    device: i32,
    address: *mut c_void,
    size: usize,
) -> Result<(), Error> {
    Err(Error::Unsupported)
}

/// Fails with [`Error::Unsupported`], and does not call `release`.
pub fn free(address: *mut c_void, release: impl FnOnce() -> bool) -> Result<bool, Error> {
    Err(Error::Unsupported)
}

/// Fails with [`Error::Unsupported`].
pub fn hook(vendor: Vendor) -> Result<(), Error> {
    Err(Error::Unsupported)
}

/// Memory of a device in software. There is none on this target.
#[derive(Debug)]
pub struct SoftwareBuffer {
    never: Infallible,
}

impl SoftwareBuffer {
    /// Fails with [`Error::Unsupported`].
    pub fn new(device: i32, size: usize) -> Result<Self, Error> {
        Err(Error::Unsupported)
    }

    /// Its address on the device.
    pub fn address(&self) -> *mut c_void {
        match self.never {}
    }

    /// Its bytes.
    pub fn size(&self) -> usize {
        match self.never {}
    }

    /// Copies from `offset` in the buffer to the host.
    pub fn read(&self, offset: usize, to: &mut [u8]) -> Result<(), Error> {
        match self.never {}
    }

    /// Copies from the host to `offset` in the buffer.
    pub fn write(&mut self, offset: usize, from: &[u8]) -> Result<(), Error> {
        match self.never {}
    }
}

impl Drop for SoftwareBuffer {
    fn drop(&mut self) {
        match self.never {}
    }
}
