//! Asks the vendors' libraries about their memory, without a trace that the program could see.
//!
//! CUDA is asked through its driver, which keeps no "last error". HIP has only a runtime, in which a
//! call that fails sets the thread's last error. Before ROCm 7, one that succeeds clears it.

use core::ffi::{CStr, c_int};
use core::mem::transmute;
use core::sync::atomic::AtomicUsize;
use core::sync::atomic::Ordering::{Acquire, Release};

use super::functions::Api;
use crate::devices::Vendor;
use crate::devices::table::Record;

/// A function of a vendor's that is called and not hooked. It takes at most three words.
struct Query(AtomicUsize);

macro_rules! queries {
    ($($vendor:ident $query:ident $name:literal,)*) => {
        $(static $query: Query = Query(AtomicUsize::new(0));)*

        /// Looks `vendor`'s functions up now, so that a hook never needs the loader's lock.
        ///
        /// # Safety
        /// `find` gives the address of the function with that name, which stays loaded.
        pub(super) unsafe fn prepare(vendor: Vendor, find: impl Fn(&CStr) -> Option<*const ()>) {
            $(if vendor == Vendor::$vendor && let Some(function) = find($name) {
                $query.0.store(function.expose_provenance(), Release);
            })*
        }
    };
}

queries! {
    Cuda CUDA_DEVICE c"cuCtxGetDevice",
    Cuda CUDA_RANGE c"cuMemGetAddressRange_v2",
    Cuda CUDA_ATTRIBUTE c"cuPointerGetAttribute",
    Hip HIP_DEVICE c"hipGetDevice",
    Hip HIP_RANGE c"hipMemGetAddressRange",
    Hip HIP_PEEK_AT_ERROR c"hipPeekAtLastError",
    Hip HIP_CLEAR_ERROR c"hipGetLastError",
}

impl Query {
    /// The function's result, or `None` if the library lacks it.
    ///
    /// # Safety
    /// The function may be called with these arguments. It ignores those that it does not declare.
    unsafe fn call(&self, [a, b, c]: [usize; 3]) -> Option<c_int> {
        type Function = unsafe extern "C" fn(usize, usize, usize) -> c_int;
        // SAFETY: the word is 0, or a loaded function from `prepare` that takes these arguments.
        unsafe { transmute::<usize, Option<Function>>(self.0.load(Acquire)).map(|it| it(a, b, c)) }
    }
}

/// The calling thread's device, or -1.
pub(super) fn current_device(api: Api) -> i32 {
    // CUDA's runtime has made its device's context current.
    let query = match api.vendor() {
        Vendor::Cuda => &CUDA_DEVICE,
        Vendor::Hip => &HIP_DEVICE,
    };
    let mut device: c_int = -1;
    // SAFETY: both functions write one `int` through their only argument.
    match unsafe { query.call([&raw mut device as usize, 0, 0]) } {
        Some(0) => device,
        _ => -1,
    }
}

/// Runs `query`, which may fail, unless the program has yet to read an error: that could not be
/// put back.
fn keeping_hip_error(query: impl FnOnce() -> Option<c_int>) -> Option<c_int> {
    // SAFETY: it takes no argument.
    let pending = unsafe { HIP_PEEK_AT_ERROR.call([0; 3]) }?;
    let result = (pending == 0).then(query).flatten();
    if result.is_some_and(|it| it != 0) {
        // SAFETY: it takes no argument.
        unsafe { HIP_CLEAR_ERROR.call([0; 3]) };
    }
    // `hipExtGetLastError` gives the result of the very last call, so end with one that succeeds.
    current_device(Api::Hip);
    result
}

enum Extent {
    /// The allocation ends at this address.
    End(usize),
    NoAllocation,
    Unknown,
}

fn extent(api: Api, address: usize) -> Extent {
    let (mut start, mut size) = (0_usize, 0_usize);
    let arguments = [&raw mut start as usize, &raw mut size as usize, address];
    // SAFETY: both functions write a word through each of the first two, and take any address.
    let ask = |query: &Query| unsafe { query.call(arguments) };
    let result = match api.vendor() {
        Vendor::Cuda => ask(&CUDA_RANGE),
        Vendor::Hip => keeping_hip_error(|| ask(&HIP_RANGE)),
    };
    match result {
        Some(0) => Extent::End(start.saturating_add(size)),
        Some(_) => Extent::NoAllocation,
        None => Extent::Unknown,
    }
}

/// The bytes from `address` to the end of its allocation, if the library can tell.
pub(super) fn size_of_allocation(api: Api, address: usize) -> Option<usize> {
    match extent(api, address) {
        Extent::End(end) => end.checked_sub(address).filter(|&size| size != 0),
        _ => None,
    }
}

/// Whether `record` went with the context or device that this thread has just ended.
pub(super) fn is_gone(api: Api, record: &Record) -> bool {
    const MEMORY_TYPE: usize = 2;
    const INVALID_VALUE: c_int = 1;
    if api.vendor() == Vendor::Cuda {
        let mut answer = 0_usize;
        let arguments = [&raw mut answer as usize, MEMORY_TYPE, record.start];
        // SAFETY: this attribute is one `int`. The call takes any address, and needs no context.
        return unsafe { CUDA_ATTRIBUTE.call(arguments) } == Some(INVALID_VALUE);
    }
    match extent(api, record.start) {
        Extent::End(_) => false,
        Extent::NoAllocation => true,
        // `hipDeviceReset` frees the memory of the current device.
        Extent::Unknown => record.device == current_device(api),
    }
}
