//! What tapmalloc and its command share: the trace format, stack capture, sampling, and the way to ask
//! a running heap.
//!
//! **This crate has no public API:** its items may change in any release. What lasts is the file
//! format, which `docs/trace-format.md` specifies.
//!
//! A trace is a `FileHeader` followed by chunks. Each chunk starts with a `ChunkHeader` and
//! continues one *lane*: a stream of `Record`s in time order, which a `Decoder` of its own reads.
//! Everything here works on byte slices, and never allocates or panics.

#![no_std]
#![cfg(native)]

mod bytes;
mod decode;
mod encode;
mod error;
mod header;
mod leaks;
#[doc(hidden)]
pub mod live;
mod place;
mod record;
#[doc(hidden)]
pub mod sampling;
mod stack;
mod wire;

#[doc(hidden)]
pub use {
    decode::Decoder,
    encode::Encoder,
    error::FormatError,
    header::{ChunkHeader, FileHeader, State},
    leaks::{ENTRIES, Lost, Notice, Obstacle, Scan},
    place::Place,
    record::{Event, Module, Operation, Record},
    stack::{CodeRange, Depot, KeptFrame, Loader, Position, Stacks, Unwinder},
};

/// This crate's folder, from which a packaged `tapmalloc-cli` builds the library that it carries.
#[doc(hidden)]
pub const SOURCE: &str = env!("CARGO_MANIFEST_DIR");
