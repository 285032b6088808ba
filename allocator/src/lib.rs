//! A fast, compact allocator that can be tapped.
//!
//! ```
//! #[global_allocator]
//! static GLOBAL: tapmalloc::Tapmalloc = tapmalloc::Tapmalloc;
//! # fn main() {}
//! ```
//!
//! [`stats`], [`trim`] and [`check`] look after the heap, and [`profile`] shows who filled it.
//! [`events`] tells of its blocks and of
//! every page that the process maps or gives back, through [`hooks`] on libc's functions; those two
//! work under any allocator. [`defaults!`] and [`settings`] tune it from code.
//!
//! | Feature | Effect |
//! |---|---|
//! | `override` | Exports `malloc` and its family, so that linked C libraries use this heap too. |
//! | `static-tls` | Saves a shared library a few instructions in each call, but `dlopen` may then refuse it. |
//! | `dynamic-tls` | Cancels `static-tls`. |
//! | `record` | Builds in the profiler's recorder, which `TAPMALLOC_RECORD` starts. |
//!
//! It builds for any target that has `std`; [`IS_NATIVE`] says what a program gets there.

#![no_std]

#[cfg(any(test, not(native)))]
extern crate std;

// First, since every module uses its `debug_assert!`.
#[cfg(native)]
#[macro_use]
mod fault;

#[cfg(native)]
mod actions;
#[cfg(native)]
mod api;
#[cfg(native)]
mod chunk;
#[cfg(native)]
mod config;
#[cfg(native)]
mod crash;
#[cfg(native)]
mod devices;
#[cfg(native)]
mod displaced;
#[cfg(native)]
mod event;
#[cfg(native)]
mod glibc;
#[cfg(native)]
mod global;
#[cfg(native)]
mod heap;
#[cfg(native)]
mod hook;
#[cfg(native)]
mod hub;
#[cfg(native)]
mod interpose;
#[cfg(native)]
mod monitor;
#[cfg(native)]
mod os;
#[cfg(native)]
mod provider;
#[cfg(all(native, feature = "record"))]
mod record;
#[cfg(native)]
mod slab;
#[cfg(native)]
mod sync;
#[cfg(native)]
mod thread;
#[cfg(native)]
mod wiring;

#[cfg(native)]
#[doc(hidden)]
pub mod c;

#[cfg(native)]
pub use fault::Corruption;
#[cfg(native)]
pub use global::{Tapmalloc, trim};
#[cfg(native)]
pub use heap::inspect::check;

/// What the project's other crates and macros need. It is no part of the API, and may change.
#[cfg(native)]
#[doc(hidden)]
pub mod internal {
    pub use libc;
    pub use tapmalloc_reloc as reloc;

    pub use crate::c;
    pub use crate::config::{DefaultsNote, GlibcNames, Kind, SETTINGS, Setting, Values};
    pub use crate::displaced::Displaced;
    pub use crate::heap::at_relocation;
    pub use crate::heap::inspect::stats::is_used as is_heap_used;
    pub use crate::hub::profiler::Mark;
    pub use crate::hub::{Hub, OWN as HUB};
    pub use crate::interpose::at_load;
    pub use crate::os::c_heap;
    pub use crate::os::c_library::{Mallinfo, Mallinfo2};
    pub use crate::os::line::report;
    pub use crate::os::object::reopen;

    /// This crate's folder, from which a packaged `tapmalloc-cli` builds the library that it carries.
    pub const SOURCE: &str = env!("CARGO_MANIFEST_DIR");
}

#[cfg(all(native, feature = "override"))]
export_malloc!(with_neighbours: || ());

#[cfg(native)]
pub use api::count::{Allocations, count_allocations};
#[cfg(native)]
pub use api::stats::{ClassStats, Stats, class_stats, stats};
#[cfg(native)]
pub use api::trace::trace_path;
#[cfg(native)]
pub use api::{backstop, buffers, device, events, hooks, leaks, perf, profile, settings};

#[cfg(not(native))]
mod fallback;
#[cfg(not(native))]
pub use fallback::{
    Allocations, ClassStats, Corruption, Stats, Tapmalloc, backstop, buffers, check, class_stats,
    count_allocations, device, events, hooks, leaks, perf, profile, settings, stats, trace_path,
    trim,
};

/// Whether [`Tapmalloc`] is this crate's own heap, as on 64-bit Linux on x86-64 and aarch64.
///
/// Where it is not, `Tapmalloc` is the system's allocator, and the features and the `TAPMALLOC_`
/// variables have no effect. The whole API is still there, and [`count_allocations`] works. Calls
/// that need the heap or the hooks return an error that says so, and [`stats`] and [`trim`] give zeros.
pub const IS_NATIVE: bool = cfg!(native);
