//! A pool of chunks: boundary tags, good fit in constant time (TLSF), and immediate coalescing.
//!
//! Its memory is a *main* segment, which grows and shrinks at its end and closes with the free
//! *top* chunk, and any number of further segments, each closed by a fence. No two free chunks
//! are neighbours. Each free chunk knows which of its bytes are *dirty*, that is, perhaps resident
//! and not zero; *clean* chunks, which have none to speak of, are listed apart and used last.
//!
//! This is a plain data structure: no lock or system call, except to stop on corruption.

#![allow(unsafe_code)]

mod check;
mod coalesce;
mod fence;
mod fit;
mod free_lists;
mod header;
mod layout;
mod pool;
mod purge;
mod segment;
mod span;
#[cfg(all(test, not(loom)))]
mod tests;

pub(crate) use self::fence::SEGMENT_OVERHEAD;
pub(crate) use self::fit::Fit;
pub(crate) use self::header::{Chunk, HEADER, ROLE_FREE, set_seal_key};
pub(crate) use self::layout::ChunkLayout;
pub(crate) use self::pool::{Allocation, ChunkPool, Totals};
pub(crate) use self::purge::Surplus;
pub(crate) use self::span::Span;
