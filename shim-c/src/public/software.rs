//! The device in software, through which device memory can be tested without a GPU.

use core::ffi::{c_int, c_void};
use core::mem::{self, ManuallyDrop};
use core::{ptr, slice};

use tapmalloc::device::{self, Error, SoftwareBuffer};

use super::device::status;

/// Returns `size` bytes of zeros on a device in software, which fault when the CPU touches them;
/// or null if `size` is 0 or there is no memory. `device` may be any number.
#[unsafe(no_mangle)]
pub extern "C" fn tapmalloc_software_alloc(device: c_int, size: usize) -> *mut c_void {
    let leak = ManuallyDrop::new;
    SoftwareBuffer::new(device, size).map_or(ptr::null_mut(), |it| leak(it).address())
}

/// Frees what `tapmalloc_software_alloc` returned. Returns 0, or `-ENOENT` for any other address.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tapmalloc_software_free(address: *mut c_void) -> c_int {
    // SAFETY: the caller owns the buffer, and gives it up.
    let buffer = unsafe { SoftwareBuffer::holding(address) };
    let buffer = buffer.filter(|buffer| buffer.address() == address);
    status(
        buffer
            .map(ManuallyDrop::into_inner)
            .map(mem::drop)
            .ok_or(Error::NoAllocation),
    )
}

/// Copies `size` bytes between the host and the software device, in either direction.
/// Returns 0, or `-EINVAL` unless one range is the host's and the other lies within one buffer.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tapmalloc_software_copy(
    to: *mut c_void,
    from: *const c_void,
    size: usize,
) -> c_int {
    let is_host = |at: *const c_void| {
        !at.is_null() && size <= isize::MAX as usize && device::allocation(at).is_none()
    };
    // SAFETY: the buffer is not dropped here, and the C caller passes `size` bytes of host memory
    // that are readable at `from`, or writable at `to`.
    status(unsafe {
        match (SoftwareBuffer::holding(to), SoftwareBuffer::holding(from)) {
            (Some(mut buffer), None) if is_host(from) => {
                let offset = to.addr() - buffer.address().addr();
                buffer.write(offset, slice::from_raw_parts(from.cast(), size))
            }
            (None, Some(buffer)) if is_host(to) => {
                let offset = from.addr() - buffer.address().addr();
                buffer.read(offset, slice::from_raw_parts_mut(to.cast(), size))
            }
            _ => Err(Error::BadRange),
        }
    })
}
