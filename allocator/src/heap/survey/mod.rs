//! Asking the heap: the directory that it publishes, and its own reading of that.
//!
//! The arithmetic is in `tapmalloc_trace::live`, which the command uses too.

mod directory;
mod local;

pub(crate) use self::directory::publish;
pub(crate) use self::local::{snapshot, survey};
