//! The one interface to the kernel and to libc. [`c_library`] has all that depends on which libc.
//!
//! Nothing here takes a lock of ours or changes `errno`, and only [`object`] and [`c_heap`] may allocate.
//! The recorder's modules are the exception: it preserves `errno` once, around all that it does.
//! Memory calls go through libc's symbols, so that other hookers in the process see them.

#![allow(unsafe_code)]

pub(crate) mod bypass;
pub mod c_heap;
pub mod c_library;
#[cfg(feature = "record")]
pub(crate) mod clock;
#[cfg(feature = "record")]
pub(crate) mod counter;
pub(crate) mod errno;
pub(crate) mod fence;
#[cfg(feature = "record")]
pub(crate) mod file;
pub(crate) mod filter;
pub(crate) mod futex;
pub(crate) mod huge_page_mode;
pub(crate) mod isolated;
pub(crate) mod line;
#[cfg(feature = "record")]
pub(crate) mod mapped_file;
pub(crate) mod maps;
pub(crate) mod memory;
#[cfg(feature = "record")]
pub(crate) mod names;
pub(crate) mod object;
pub(crate) mod others;
pub(crate) mod process;
pub(crate) mod random;
pub(crate) mod raw;
pub(crate) mod residue;
pub(crate) mod schedule;
pub(crate) mod signals;
pub(crate) mod spawn;
pub(crate) mod stack;
#[cfg(feature = "record")]
pub(crate) mod task;
pub(crate) mod threads;
pub(crate) mod time;
pub(crate) mod tls;
pub(crate) mod trap;
#[cfg(feature = "record")]
pub(crate) mod written;
