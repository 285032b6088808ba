//! Memory that the CPU may not be able to touch: its types, and who has what.
//!
//! These are plain tables, which `hub` shares and `provider` fills. They start as zeros, and no
//! constant holds a pointer, so a process that does not use them pays nothing at load.

#![allow(unsafe_code)]

pub(crate) mod names;
pub(crate) mod table;
mod vendor;

use self::names::Names;
use self::table::Table;
pub use self::vendor::Vendor;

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

/// What came of hooking a vendor's libraries.
#[derive(Clone, Copy, PartialEq, Eq)]
#[repr(u32)]
pub(crate) enum Outcome {
    Hooked,
    SwitchedOff,
    NoLibrary,
    Refused,
}
