//! A fast, compact allocator that can be tapped.
//!
//! ```
//! #[global_allocator]
//! static GLOBAL: tapmalloc::Tapmalloc = tapmalloc::Tapmalloc;
//! # fn main() {}
//! ```
//!
//! [`stats`], [`trim`] and [`check`] look after the heap. [`events`] tells of its blocks and of
//! every page that the process maps or gives back, through [`hooks`] on libc's functions; those two
//! work under any allocator.
//!
//! | Feature | Effect |
//! |---|---|
//! | `override` | Exports `malloc` and its family, so that linked C libraries use this heap too. |
//! | `dynamic-tls` | For a library that is `dlopen`ed into a process with no static TLS to spare. |
//! | `record` | Builds in the profiler's recorder, which `TAPMALLOC_RECORD` starts. |

#![no_std]

#[cfg(test)]
extern crate std;

// First, since every module uses its `debug_assert!`.
#[macro_use]
mod fault;

mod api;
mod chunk;
mod config;
mod devices;
mod event;
mod glibc;
mod global;
mod heap;
mod hook;
mod hub;
mod interpose;
mod monitor;
mod os;
mod provider;
#[cfg(feature = "record")]
mod record;
mod slab;
mod sync;
mod thread;
mod wiring;

#[doc(hidden)]
pub mod c;

pub use fault::Corruption;
pub use global::{Tapmalloc, trim};
pub use heap::inspect::{Stats, check, stats};

/// What the project's other crates and macros need. It is no part of the API, and may change.
#[doc(hidden)]
pub mod internal {
    pub use libc;
    pub use tapmalloc_reloc::find_object;

    pub use crate::c;
    pub use crate::config::{GlibcNames, Kind, SETTINGS, Setting, Values};
    pub use crate::hub::profiler::Mark;
    pub use crate::hub::{Hub, OWN as HUB};
    pub use crate::interpose::at_load;
    pub use crate::os::c_heap;
    pub use crate::os::object::reopen;

    /// This crate's folder, from which a packaged `tapmalloc-cli` builds the library that it carries.
    pub const SOURCE: &str = env!("CARGO_MANIFEST_DIR");
}

#[cfg(feature = "override")]
export_malloc!();

pub use api::count::{Allocations, count_allocations};
pub use api::{backstop, buffers, device, events, hooks, perf};
