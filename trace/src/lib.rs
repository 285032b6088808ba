//! Reads the traces of tapmalloc's profiler.
//!
//! A trace is a [`FileHeader`] followed by chunks. Each chunk starts with a [`ChunkHeader`] and
//! continues one *lane*: a stream of [`Record`]s in time order, which a [`Decoder`] of its own reads.
//! `docs/trace-format.md` specifies the bytes.
//!
//! Everything here works on byte slices, and never allocates or panics.
//!
//! ```
//! use tapmalloc_trace::{Decoder, FormatError, Operation, Record};
//!
//! /// Sums the allocations among one chunk's records.
//! fn allocated(lane: &mut Decoder, mut records: &[u8]) -> Result<u64, FormatError> {
//!     let mut bytes = 0;
//!     while !records.is_empty() {
//!         if let (_ticks, Record::Event(event)) = lane.decode(&mut records)?
//!             && event.operation == Operation::Alloc
//!         {
//!             bytes += event.size;
//!         }
//!     }
//!     Ok(bytes)
//! }
//! # let mut event = tapmalloc_trace::Event::new(Operation::Alloc);
//! # (event.address, event.size) = (0x7000_0000, 24);
//! # let (mut encoder, mut buffer) = (tapmalloc_trace::Encoder::new(), [0; 256]);
//! # let length = encoder.encode(17, &Record::Event(event), &mut buffer).unwrap();
//! # assert_eq!(allocated(&mut Decoder::new(), &buffer[..length]), Ok(24));
//! ```

#![no_std]

mod bytes;
mod decode;
mod encode;
mod error;
mod header;
mod record;
mod stack;
mod wire;

pub use decode::Decoder;
pub use error::FormatError;
pub use header::{ChunkHeader, FileHeader, State};
pub use record::{Event, Module, Operation, Record};

// The recorder's half, which runs inside `malloc`. It is no part of the API, and may change.
#[doc(hidden)]
pub use {encode::Encoder, stack::Loader, stack::Unwinder};

/// This crate's folder, from which a packaged `tapmalloc-cli` builds the library that it carries.
#[doc(hidden)]
pub const SOURCE: &str = env!("CARGO_MANIFEST_DIR");
