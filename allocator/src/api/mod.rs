//! The public face of events and hooks. It checks what it is given, and calls `hub`.

pub mod backstop;
pub mod buffers;
pub(crate) mod count;
mod defaults;
pub mod device;
pub mod events;
pub mod hooks;
pub mod leaks;
pub mod perf;
pub mod profile;
pub mod settings;
pub(crate) mod stats;
pub(crate) mod trace;
