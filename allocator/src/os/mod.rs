//! The one interface to the kernel and to libc.
//!
//! Nothing here takes a lock of ours or changes `errno`, and only [`object::pin`] may allocate.
//! Memory calls go through libc's symbols, so that other hookers in the process see them.

#![allow(unsafe_code)]

pub(crate) mod errno;
pub(crate) mod futex;
pub(crate) mod line;
pub(crate) mod maps;
pub(crate) mod memory;
pub(crate) mod object;
pub(crate) mod process;
pub(crate) mod schedule;
pub(crate) mod segments;
pub(crate) mod tls;
