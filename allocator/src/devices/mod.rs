//! Memory that the CPU may not be able to touch: its types, and who has what.
//!
//! These are plain tables, which `hub` shares and `provider` fills. They start as zeros, and no
//! constant holds a pointer, so a process that does not use them pays nothing at load.

#![allow(unsafe_code)]

pub(crate) mod names;
pub(crate) mod table;

use self::names::Names;
use self::table::Table;

/// What the copies of the crate in a process share.
#[repr(C)]
pub(crate) struct Devices {
    pub(crate) table: Table,
    pub(crate) names: Names,
}

pub(crate) static OWN: Devices = Devices {
    table: Table::new(),
    names: Names::new(),
};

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

/// What came of hooking a vendor's libraries.
#[derive(Clone, Copy, PartialEq, Eq)]
#[repr(u32)]
pub(crate) enum Outcome {
    Hooked,
    SwitchedOff,
    NoLibrary,
    Refused,
}
