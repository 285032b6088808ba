//! Asks a running process about its heap, by reading its memory.
//!
//! The process is never stopped or signalled. `profile` writes three numbers into it, which its slow path
//! looks at; `tapmalloc_trace::live` describes them.

mod process;
pub mod profile;
mod residency;
pub mod stats;
mod top;
mod window;
