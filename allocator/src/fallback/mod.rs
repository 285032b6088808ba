//! The public API on a target that is not [native](crate::IS_NATIVE), over the system's allocator.
//!
//! It takes the place of every other module. Plain types are the native ones, whose files come in
//! through `#[path]`. A test holds the rest to `promises/rust-api.txt`.

pub mod backstop;
pub mod buffers;
mod count;
mod defaults;
pub mod device;
pub mod events;
mod global;
pub mod hooks;
mod inspect;
pub mod leaks;
pub mod perf;
pub mod profile;
pub mod settings;
mod trace;

pub use self::count::{Allocations, count_allocations};
pub use self::global::Tapmalloc;
pub use self::inspect::{ClassStats, Corruption, Stats, check, class_stats, stats, trim};
pub use self::trace::trace_path;
