//! The vendors' functions that are hooked, and what each does to memory.
//!
//! Each takes at most five integers or pointers and returns an `int` that is 0 for success.
//! `scripts/check-vendor-headers` compares the test doubles of all of them with the real headers.
//!
//! The unsuffixed `cuMemAlloc`, `cuMemAllocPitch` and `cuMemFree` are left out. They date from before
//! CUDA 3.2 and take 32-bit addresses.

use core::ffi::CStr;

use crate::devices::Vendor;
use crate::devices::names::{self, Name};

/// A library of a vendor's.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Api {
    CudaDriver,
    CudaRuntime,
    Hip,
}

impl Api {
    pub(super) const ALL: [Self; 3] = [Self::CudaDriver, Self::CudaRuntime, Self::Hip];

    pub(super) fn vendor(self) -> Vendor {
        match self {
            Self::Hip => Vendor::Hip,
            _ => Vendor::Cuda,
        }
    }

    /// A function that every version of the library defines.
    pub(super) fn witness(self) -> &'static CStr {
        match self {
            Self::CudaDriver => c"cuMemAlloc_v2",
            Self::CudaRuntime => c"cudaMalloc",
            Self::Hip => c"hipMalloc",
        }
    }

    /// Its plain memory type and its managed one.
    pub(super) fn memory_types(self) -> [u32; 2] {
        match self {
            Self::Hip => [names::ROCM, names::ROCM_MANAGED],
            _ => [names::CUDA, names::CUDA_MANAGED],
        }
    }
}

/// What a function does, with its leading arguments.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Effect {
    /// `(void **address, size_t size)`
    Allocate,
    /// The same, for memory that migrates between the host and the device.
    AllocateManaged,
    /// `(void **address, size_t *pitch, size_t width, size_t height)`
    AllocateRows,
    /// `(void *address, size_t size)`
    Map,
    /// `(void *address)`
    Free,
    /// `(void *address, size_t size)`
    Unmap,
    /// May end any of the vendor's allocations, and only the driver knows which.
    EndContext,
    /// `(const char *name, void **function)`: gives one of the driver's functions.
    LookUp,
}

pub(super) struct Function {
    pub(super) api: Api,
    pub(super) name: Name<40>,
    pub(super) effect: Effect,
    /// The driver's: the CUDA version for which `cuGetProcAddress` gives this form.
    pub(super) since: i32,
}

macro_rules! functions {
    ($($api:ident $name:literal $effect:ident $($since:literal)?,)*) => {
        pub(super) const COUNT: usize = [$($name),*].len();
        pub(super) static FUNCTIONS: [Function; COUNT] = [$(Function {
            api: Api::$api,
            name: Name::of($name),
            effect: Effect::$effect,
            since: 0 $(+ $since)?,
        }),*];
    };
}

functions! {
    CudaDriver c"cuMemAlloc_v2" Allocate 3020,
    CudaDriver c"cuMemAllocManaged" AllocateManaged 6000,
    CudaDriver c"cuMemAllocPitch_v2" AllocateRows 3020,
    CudaDriver c"cuMemAllocAsync" Allocate 11020,
    CudaDriver c"cuMemAllocAsync_ptsz" Allocate 11020,
    CudaDriver c"cuMemAllocFromPoolAsync" Allocate 11020,
    CudaDriver c"cuMemAllocFromPoolAsync_ptsz" Allocate 11020,
    CudaDriver c"cuMemMap" Map 10020,
    CudaDriver c"cuMemFree_v2" Free 3020,
    CudaDriver c"cuMemFreeAsync" Free 11020,
    CudaDriver c"cuMemFreeAsync_ptsz" Free 11020,
    CudaDriver c"cuMemUnmap" Unmap 10020,
    CudaDriver c"cuIpcCloseMemHandle" Free 4010,
    CudaDriver c"cuCtxDetach" EndContext 2000,
    CudaDriver c"cuCtxDestroy" EndContext 2000,
    CudaDriver c"cuCtxDestroy_v2" EndContext 4000,
    CudaDriver c"cuDevicePrimaryCtxRelease" EndContext 7000,
    CudaDriver c"cuDevicePrimaryCtxRelease_v2" EndContext 11000,
    CudaDriver c"cuDevicePrimaryCtxReset" EndContext 7000,
    CudaDriver c"cuDevicePrimaryCtxReset_v2" EndContext 11000,
    CudaDriver c"cuGetProcAddress" LookUp 11030,
    CudaDriver c"cuGetProcAddress_v2" LookUp 12000,
    CudaRuntime c"cudaMalloc" Allocate,
    CudaRuntime c"cudaMallocManaged" AllocateManaged,
    CudaRuntime c"cudaMallocPitch" AllocateRows,
    CudaRuntime c"cudaMallocAsync" Allocate,
    CudaRuntime c"cudaMallocAsync_ptsz" Allocate,
    CudaRuntime c"cudaMallocFromPoolAsync" Allocate,
    CudaRuntime c"cudaMallocFromPoolAsync_ptsz" Allocate,
    CudaRuntime c"cudaFree" Free,
    CudaRuntime c"cudaFreeAsync" Free,
    CudaRuntime c"cudaFreeAsync_ptsz" Free,
    CudaRuntime c"cudaIpcCloseMemHandle" Free,
    CudaRuntime c"cudaDeviceReset" EndContext,
    CudaRuntime c"cudaThreadExit" EndContext,
    CudaRuntime c"cudaGetDriverEntryPoint" LookUp,
    CudaRuntime c"cudaGetDriverEntryPoint_ptsz" LookUp,
    CudaRuntime c"cudaGetDriverEntryPointByVersion" LookUp,
    CudaRuntime c"cudaGetDriverEntryPointByVersion_ptsz" LookUp,
    Hip c"hipMalloc" Allocate,
    Hip c"hipExtMallocWithFlags" Allocate,
    Hip c"hipMallocManaged" AllocateManaged,
    Hip c"hipMallocPitch" AllocateRows,
    Hip c"hipMemAllocPitch" AllocateRows,
    Hip c"hipMallocAsync" Allocate,
    Hip c"hipMallocFromPoolAsync" Allocate,
    Hip c"hipMemMap" Map,
    Hip c"hipFree" Free,
    Hip c"hipFreeAsync" Free,
    Hip c"hipIpcCloseMemHandle" Free,
    Hip c"hipMemUnmap" Unmap,
    Hip c"hipDeviceReset" EndContext,
}
