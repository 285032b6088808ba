//! A device in software, for testing code that handles device memory where there is no GPU.
//!
//! A buffer is one mapping. Its first half is the device's addresses, which fault when touched,
//! and its second half holds the bytes. As with a real device, it raises no event about pages.

#![allow(unsafe_code)]

use core::ffi::c_void;
use core::mem::ManuallyDrop;
use core::ptr;

use super::{Error, MemoryType};
use crate::api::hooks::orig;
use crate::os::errno;
use crate::os::memory::page_size;

/// Memory of type [`MemoryType::SOFTWARE`], which the CPU can reach only by copying.
#[derive(Debug)]
pub struct SoftwareBuffer {
    address: *mut c_void,
    size: usize,
}

// SAFETY: it owns its mapping, and only `&mut self` writes to it.
unsafe impl Send for SoftwareBuffer {}
// SAFETY: `&self` only reads the mapping.
unsafe impl Sync for SoftwareBuffer {}

impl SoftwareBuffer {
    /// `size` bytes of zeros on the device with this number, which may be any.
    pub fn new(device: i32, size: usize) -> Result<Self, Error> {
        match size {
            0 => return Err(Error::BadRange),
            _ if size > usize::MAX / 4 => return Err(Error::OutOfMemory),
            _ => {}
        }
        let half = size.next_multiple_of(page_size());
        let flags = libc::MAP_PRIVATE | libc::MAP_ANONYMOUS;
        // SAFETY: the first call replaces nothing, and the others act on what it mapped.
        errno::preserve(|| unsafe {
            let address = orig::mmap(ptr::null_mut(), 2 * half, libc::PROT_NONE, flags, -1, 0);
            if address == libc::MAP_FAILED {
                return Err(Error::OutOfMemory);
            }
            let protection = libc::PROT_READ | libc::PROT_WRITE;
            let told = match libc::mprotect(address.byte_add(half), half, protection) {
                0 => super::allocated(MemoryType::SOFTWARE, device, address, size),
                _ => Err(Error::OutOfMemory),
            };
            told.inspect_err(|_| _ = orig::munmap(address, 2 * half))?;
            Ok(Self { address, size })
        })
    }

    /// Its address on the device. Reading or writing there raises `SIGSEGV`.
    pub fn address(&self) -> *mut c_void {
        self.address
    }

    /// Its bytes.
    pub fn size(&self) -> usize {
        self.size
    }

    /// Copies from `offset` in the buffer to the host.
    pub fn read(&self, offset: usize, to: &mut [u8]) -> Result<(), Error> {
        let from = self.bytes(offset, to.len())?;
        // SAFETY: the range lies in the buffer's second half, which no reference points into.
        unsafe { from.copy_to_nonoverlapping(to.as_mut_ptr(), to.len()) };
        Ok(())
    }

    /// Copies from the host to `offset` in the buffer.
    pub fn write(&mut self, offset: usize, from: &[u8]) -> Result<(), Error> {
        let to = self.bytes(offset, from.len())?;
        // SAFETY: the range lies in the buffer's second half, which no reference points into.
        unsafe { to.copy_from_nonoverlapping(from.as_ptr(), from.len()) };
        Ok(())
    }

    fn half(&self) -> usize {
        self.size.next_multiple_of(page_size())
    }

    fn bytes(&self, offset: usize, count: usize) -> Result<*mut u8, Error> {
        let end = offset.checked_add(count).filter(|&end| end <= self.size);
        end.ok_or(Error::BadRange)?;
        Ok(self.address.wrapping_byte_add(self.half() + offset).cast())
    }

    /// For the C API: the buffer that holds `address`.
    ///
    /// # Safety
    /// Only [`Self::new`] has told of memory of type `SOFTWARE` at `address`. The result is dropped
    /// only by the buffer's owner, and not used once the owner has.
    #[doc(hidden)]
    pub unsafe fn holding(address: *const c_void) -> Option<ManuallyDrop<Self>> {
        let found = super::allocation(address)?;
        let (address, size) = (found.address, found.size);
        (found.memory_type == MemoryType::SOFTWARE)
            .then(|| ManuallyDrop::new(Self { address, size }))
    }
}

impl Drop for SoftwareBuffer {
    fn drop(&mut self) {
        // The record goes first. Neither another thread nor the child of a `fork` may find it once
        // the kernel can give these addresses to host memory.
        _ = super::free(self.address, || true);
        // SAFETY: the mapping is this buffer's, and nothing borrows from it.
        errno::preserve(|| unsafe { orig::munmap(self.address, 2 * self.half()) });
    }
}
