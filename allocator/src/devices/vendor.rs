//! The makers of GPUs.

/// Whose libraries to hook.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
#[repr(u32)]
pub enum Vendor {
    /// NVIDIA's driver, `libcuda`, and its runtime, `libcudart`.
    Cuda = 1,
    /// AMD's `libamdhip64`.
    Hip = 2,
}
