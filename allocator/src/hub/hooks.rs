//! What the hooks tell other code, and what other code tells them.

use core::ffi::{CStr, c_char};

use super::mode::Mode;
use crate::event::{Event, Kind};

/// What is in, and why no more is.
#[derive(Clone, Copy)]
#[repr(C)]
pub(crate) struct Status {
    pub(crate) mode: Mode,
    /// Whether `dlsym` and objects loaded later reach the hooks.
    pub(crate) later_loads: bool,
    /// Null, or a static string: why `mode` is less than what was asked for, or is none.
    shortfall: *const c_char,
}

impl Status {
    /// # Safety
    /// `shortfall` is null, or a string in an object that is never unloaded.
    pub(crate) unsafe fn new(mode: Mode, later_loads: bool, shortfall: *const c_char) -> Self {
        Self {
            mode,
            later_loads,
            shortfall,
        }
    }

    pub(crate) fn shortfall(&self) -> Option<&'static CStr> {
        // SAFETY: `new` was given null or a string in an object that is never unloaded.
        (!self.shortfall.is_null()).then(|| unsafe { CStr::from_ptr(self.shortfall) })
    }
}

/// A call whose events have been raised, or are to be left out.
#[derive(Clone, Copy, PartialEq, Eq)]
#[repr(C)]
pub(crate) struct Known {
    pub(crate) kind: Kind,
    address: usize,
    size: usize,
}

impl Known {
    /// A call of `kind`, by the `address` and `size` that its event would have.
    #[inline]
    pub(crate) const fn new(kind: Kind, address: usize, size: usize) -> Self {
        Self {
            kind,
            address,
            size,
        }
    }

    #[inline]
    pub(crate) fn of(call: &Event) -> Self {
        Self::new(call.kind, call.address.addr(), call.size)
    }
}
