//! The allocator that the program links and that we came before, such as jemalloc, if there is one.
//!
//! Some of its own functions still hand out its own blocks, which may then come to our `free`.
//! Without us it would have had every pointer, so it gets each that is not ours. This calls nothing.

#![allow(unsafe_code)]

use core::ffi::c_void;
use core::sync::atomic::AtomicPtr;
use core::sync::atomic::Ordering::{Acquire, Release};

/// Its functions that take a block.
pub struct Displaced {
    /// Its `free`.
    pub free: unsafe extern "C" fn(*mut c_void),
    /// Its `realloc`.
    pub realloc: unsafe extern "C" fn(*mut c_void, usize) -> *mut c_void,
    /// Its `malloc_usable_size`.
    pub usable_size: unsafe extern "C" fn(*mut c_void) -> usize,
}

static DISPLACED: AtomicPtr<Displaced> = AtomicPtr::new(core::ptr::null_mut());

impl Displaced {
    /// Sends it every pointer that is not ours from now on.
    pub fn register(&'static self) {
        DISPLACED.store(core::ptr::from_ref(self).cast_mut(), Release);
    }

    pub(crate) fn get() -> Option<&'static Self> {
        // SAFETY: it is null, or the `&'static` that was registered.
        unsafe { DISPLACED.load(Acquire).as_ref() }
    }
}
