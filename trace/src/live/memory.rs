//! Reading the memory of a heap's process.

use core::{mem, slice};

/// A type that may be read from any bytes.
///
/// # Safety
/// Any bytes are a valid value, and it has no padding.
pub unsafe trait Plain: Sized {}

// SAFETY: numbers have no padding, and no invalid bytes.
unsafe impl Plain for u8 {}
// SAFETY: as for `u8`.
unsafe impl Plain for u16 {}
// SAFETY: as for `u8`.
unsafe impl Plain for u32 {}
// SAFETY: as for `u8`.
unsafe impl Plain for i32 {}
// SAFETY: as for `u8`.
unsafe impl Plain for u64 {}
// SAFETY: as for `u8`.
unsafe impl Plain for f64 {}
// SAFETY: an array adds no padding to its items.
unsafe impl<T: Plain, const N: usize> Plain for [T; N] {}

/// The memory of this process or of another.
pub trait Memory {
    /// Copies the bytes at `address`, unless they cannot be read.
    fn copy(&self, address: u64, into: &mut [u8]) -> Option<()>;

    /// Reads the values at `address`.
    fn fill<T: Plain>(&self, address: u64, into: &mut [T]) -> Option<()> {
        // SAFETY: the values have no padding, and take any bytes.
        let bytes =
            unsafe { slice::from_raw_parts_mut(into.as_mut_ptr().cast(), size_of_val(into)) };
        self.copy(address, bytes)
    }

    /// Reads the value `offset` bytes after `address`.
    fn at<T: Plain>(&self, address: u64, offset: u32) -> Option<T> {
        // SAFETY: any bytes are a valid `T`.
        let mut value: T = unsafe { mem::zeroed() };
        self.fill(
            address.wrapping_add(offset.into()),
            slice::from_mut(&mut value),
        )?;
        Some(value)
    }
}
