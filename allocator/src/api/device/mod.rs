//! Memory that the CPU may not be able to touch, such as a GPU's.
//!
//! A provider tells of its allocations with [`allocated`] and [`free`], which raise
//! [`MEM_TYPE_ALLOC`](crate::events::Kind::MEM_TYPE_ALLOC) and
//! [`MEM_TYPE_FREE`](crate::events::Kind::MEM_TYPE_FREE). Then [`memory_type`] answers for any
//! address without touching it. There are providers for CUDA and HIP ([`hook`]), which have not run
//! on hardware, and a device in software to test with:
//!
//! ```
//! use tapmalloc::device::{self, MemoryType, SoftwareBuffer};
//!
//! let mut buffer = SoftwareBuffer::new(0, 4096)?;
//! buffer.write(0, b"only by copying")?;
//! assert_eq!(device::memory_type(buffer.address()), MemoryType::SOFTWARE);
//! assert_eq!(device::memory_type((&raw const buffer).cast()), MemoryType::HOST);
//! # Ok::<(), device::Error>(())
//! ```

mod error;
mod software;

use core::ffi::{CStr, c_void};
use core::{fmt, ptr};

pub use self::error::Error;
pub use self::software::SoftwareBuffer;
use crate::devices::Outcome;
pub use crate::devices::Vendor;
use crate::devices::names::{self, Name};
use crate::devices::table::Record;
use crate::hub;
use crate::provider::{self, shared};

/// A kind of memory.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
#[repr(transparent)]
pub struct MemoryType(u32);

impl MemoryType {
    /// Any address that no provider has told of.
    pub const HOST: Self = Self(names::HOST);
    /// An NVIDIA GPU's.
    pub const CUDA: Self = Self(names::CUDA);
    /// Migrates between the host and NVIDIA GPUs.
    pub const CUDA_MANAGED: Self = Self(names::CUDA_MANAGED);
    /// An AMD GPU's.
    pub const ROCM: Self = Self(names::ROCM);
    /// Migrates between the host and AMD GPUs.
    pub const ROCM_MANAGED: Self = Self(names::ROCM_MANAGED);
    /// A [`SoftwareBuffer`]'s.
    pub const SOFTWARE: Self = Self(names::SOFTWARE);

    /// The type called `name`, which is made if there is none. It lasts as long as the process.
    pub fn register(name: &CStr) -> Result<Self, Error> {
        let name = Name::new(name).ok_or(Error::BadName)?;
        let number = shared().names.register(name);
        number.map(Self).ok_or(Error::TooManyTypes)
    }

    /// The type with this number, as events and the C API have it.
    pub fn from_number(number: u32) -> Option<Self> {
        shared().names.get(number).map(|_| Self(number))
    }

    /// Its number.
    pub const fn number(self) -> u32 {
        self.0
    }

    /// Its name, such as `cuda`.
    pub fn name(self) -> &'static CStr {
        shared().names.get(self.0).unwrap_or_default()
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
    /// Its type, which is not [`MemoryType::HOST`].
    pub memory_type: MemoryType,
    /// Which device of that type, or -1 if that is not known.
    pub device: i32,
}

/// The type of the memory at `address`. It takes no lock and does not touch the address.
pub fn memory_type(address: *const c_void) -> MemoryType {
    allocation(address).map_or(MemoryType::HOST, |found| found.memory_type)
}

/// The allocation that holds `address`. It takes no lock and does not touch the address.
pub fn allocation(address: *const c_void) -> Option<Allocation> {
    shared().table.find(address.addr()).map(|found| Allocation {
        address: ptr::with_exposed_provenance_mut(found.start),
        size: found.end - found.start,
        memory_type: MemoryType(found.memory_type),
        device: found.device,
    })
}

/// For a provider: tells of `size` bytes at `address`, after allocating them. They take the place
/// of any allocation that they overlap.
pub fn allocated(
    memory_type: MemoryType,
    device: i32,
    address: *mut c_void,
    size: usize,
) -> Result<(), Error> {
    if memory_type == MemoryType::HOST {
        return Err(Error::HostType);
    }
    let record = Record::new(memory_type.0, device, address.expose_provenance(), size);
    let is_entered = provider::allocated(record.ok_or(Error::BadRange)?);
    is_entered.then_some(()).ok_or(Error::OutOfMemory)
}

/// For a provider: announces the end of the allocation that starts at `address`, and then calls
/// `release` to free it. The release is [in flight](crate::events::release_in_flight) meanwhile.
///
/// It returns what `release` does. If that is false the allocation stays, and is announced again.
pub fn free(address: *mut c_void, release: impl FnOnce() -> bool) -> Result<bool, Error> {
    let found = allocation(address).filter(|found| found.address == address);
    let start = found.ok_or(Error::NoAllocation)?.address.addr();
    Ok(provider::free(start..start + 1, |_| true, release))
}

/// Hooks a vendor's allocation calls, after loading its driver if that is not loaded yet. Call it
/// before the program's first use of the GPU, and not from a handler.
///
/// Subscribing to `MEM_TYPE_ALLOC` or `MEM_TYPE_FREE` loads nothing. It hooks the libraries that are
/// loaded by then, and later ones at the first `dlsym` that can reach them.
pub fn hook(vendor: Vendor) -> Result<(), Error> {
    match (hub::get().hook_vendor)(vendor, true) {
        Outcome::Hooked => Ok(()),
        Outcome::SwitchedOff => Err(Error::HooksOff),
        Outcome::NoLibrary => Err(Error::NoLibrary(vendor)),
        Outcome::Refused => Err(Error::HooksRefused),
    }
}
