//! The trace format of tapmalloc's profiler, and the stack capture that feeds it.
//!
//! A trace is a [`FileHeader`] followed by chunks. Each chunk starts with a [`ChunkHeader`] and
//! continues one *lane*: a stream of [`Record`]s in time order, written by an [`Encoder`] and read
//! by a [`Decoder`]. `docs/trace-format.md` specifies the bytes.
//!
//! Everything here works on byte slices and runs inside `malloc`: it never allocates or panics.
//!
//! ```
//! use tapmalloc_trace::{Decoder, Encoder, Event, Operation, Record};
//!
//! let mut event = Event::new(Operation::Alloc);
//! (event.address, event.size) = (0x7000_0000, 24);
//!
//! let mut buffer = [0; 256];
//! let length = Encoder::new().encode(17, &Record::Event(event), &mut buffer).unwrap();
//!
//! let decoded = Decoder::new().decode(&mut &buffer[..length]);
//! assert_eq!(decoded, Ok((17, Record::Event(event))));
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
pub use encode::Encoder;
pub use error::FormatError;
pub use header::{ChunkHeader, FileHeader, State};
pub use record::{Event, Module, Operation, Record};
pub use stack::{Loader, Unwinder};
