//! Memory that the CPU may not be able to touch.

use core::ffi::{CStr, c_char, c_int, c_void};
use core::ptr;

use tapmalloc::device::{self, Error, MemoryType, Vendor};

/// Any address that no provider has told of.
pub const TAPMALLOC_MEMORY_HOST: c_int = 0;
/// An NVIDIA GPU's.
pub const TAPMALLOC_MEMORY_CUDA: c_int = 1;
/// Migrates between the host and NVIDIA GPUs.
pub const TAPMALLOC_MEMORY_CUDA_MANAGED: c_int = 2;
/// An AMD GPU's.
pub const TAPMALLOC_MEMORY_ROCM: c_int = 3;
/// Migrates between the host and AMD GPUs.
pub const TAPMALLOC_MEMORY_ROCM_MANAGED: c_int = 4;
/// From `tapmalloc_software_alloc`.
pub const TAPMALLOC_MEMORY_SOFTWARE: c_int = 5;

/// NVIDIA's driver, `libcuda`, and its runtime, `libcudart`.
pub const TAPMALLOC_VENDOR_CUDA: c_int = 1;
/// AMD's `libamdhip64`.
pub const TAPMALLOC_VENDOR_HIP: c_int = 2;

const _: () = {
    assert!(TAPMALLOC_MEMORY_HOST == number(MemoryType::HOST));
    assert!(TAPMALLOC_MEMORY_CUDA == number(MemoryType::CUDA));
    assert!(TAPMALLOC_MEMORY_CUDA_MANAGED == number(MemoryType::CUDA_MANAGED));
    assert!(TAPMALLOC_MEMORY_ROCM == number(MemoryType::ROCM));
    assert!(TAPMALLOC_MEMORY_ROCM_MANAGED == number(MemoryType::ROCM_MANAGED));
    assert!(TAPMALLOC_MEMORY_SOFTWARE == number(MemoryType::SOFTWARE));
};

const fn number(memory_type: MemoryType) -> c_int {
    memory_type.number().cast_signed()
}

fn known(memory_type: c_int) -> Option<MemoryType> {
    MemoryType::from_number(memory_type.cast_unsigned())
}

fn negative(error: Error) -> c_int {
    -match error {
        Error::TooManyTypes => libc::ENOSPC,
        Error::NoAllocation | Error::NoLibrary(_) => libc::ENOENT,
        Error::OutOfMemory => libc::ENOMEM,
        Error::HooksOff => libc::ENOTSUP,
        Error::HooksRefused => libc::EACCES,
        _ => libc::EINVAL,
    }
}

pub(super) fn status(result: Result<(), Error>) -> c_int {
    result.map_or_else(negative, |()| 0)
}

/// Returns the type of the memory at `address`. It takes no lock and does not touch the address.
#[unsafe(no_mangle)]
pub extern "C" fn tapmalloc_memory_type(address: *const c_void) -> c_int {
    number(device::memory_type(address))
}

/// As `tapmalloc_memory_type`. Unless that is `TAPMALLOC_MEMORY_HOST`, it also writes the start,
/// size and device of the allocation, each where its pointer is not null.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tapmalloc_memory_find(
    address: *const c_void,
    start: *mut *mut c_void,
    size: *mut usize,
    device: *mut c_int,
) -> c_int {
    /// # Safety
    /// `place` is null or writable.
    unsafe fn put<T>(place: *mut T, value: T) {
        if !place.is_null() {
            // SAFETY: it is not null, and so writable.
            unsafe { place.write(value) };
        }
    }
    device::allocation(address).map_or(TAPMALLOC_MEMORY_HOST, |found| {
        // SAFETY: each is null or writable.
        unsafe {
            put(start, found.address);
            put(size, found.size);
            put(device, found.device);
        }
        number(found.memory_type)
    })
}

/// Returns the name of a memory type, which lasts as long as the process, or null if there is none.
#[unsafe(no_mangle)]
pub extern "C" fn tapmalloc_memory_type_name(memory_type: c_int) -> *const c_char {
    known(memory_type).map_or(ptr::null(), |found| found.name().as_ptr())
}

/// Returns the memory type called `name`, which is made if there is none; `-EINVAL` unless the
/// name has 1 to 31 bytes; or `-ENOSPC` if 32 have been made.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tapmalloc_memory_type_register(name: *const c_char) -> c_int {
    if name.is_null() {
        return -libc::EINVAL;
    }
    // SAFETY: the caller passes a C string.
    MemoryType::register(unsafe { CStr::from_ptr(name) }).map_or_else(negative, number)
}

/// For a provider: tells of memory that it has allocated, and raises `MEM_TYPE_ALLOC`.
/// Returns 0; `-EINVAL` for the host's type, an unknown one or an empty range; or `-ENOMEM`.
#[unsafe(no_mangle)]
pub extern "C" fn tapmalloc_device_allocated(
    memory_type: c_int,
    device: c_int,
    address: *mut c_void,
    size: usize,
) -> c_int {
    let tell = |known| status(device::allocated(known, device, address, size));
    known(memory_type).map_or(-libc::EINVAL, tell)
}

/// For a provider: raises `MEM_TYPE_FREE` for the allocation that starts at `address`, and then
/// calls `release(address, arg)` to free it, unless that is null.
///
/// Returns 0; `-ENOENT`, with neither done, if there is no such allocation; or `-ECANCELED` if
/// `release` did not return 0, in which case the allocation stays and is announced again.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tapmalloc_device_free(
    address: *mut c_void,
    release: Option<unsafe extern "C" fn(address: *mut c_void, arg: *mut c_void) -> c_int>,
    arg: *mut c_void,
) -> c_int {
    // SAFETY: the C caller passes a `release` that may be called with `address` and `arg`.
    let release = || release.is_none_or(|release| unsafe { release(address, arg) } == 0);
    match device::free(address, release) {
        Ok(true) => 0,
        Ok(false) => -libc::ECANCELED,
        Err(error) => negative(error),
    }
}

/// Hooks a vendor's allocation calls, after loading its driver if that is not loaded yet. Call it
/// before the program's first use of the GPU, and not from a handler.
///
/// Returns 0; `-ENOENT` if there is no such library; `-ENOTSUP` if `TAPMALLOC_MMAP_HOOK_MODE` is
/// `none`; `-EACCES` if the system refused; or `-EINVAL` for an unknown vendor.
#[unsafe(no_mangle)]
pub extern "C" fn tapmalloc_device_hook(vendor: c_int) -> c_int {
    match vendor {
        TAPMALLOC_VENDOR_CUDA => status(device::hook(Vendor::Cuda)),
        TAPMALLOC_VENDOR_HIP => status(device::hook(Vendor::Hip)),
        _ => -libc::EINVAL,
    }
}
