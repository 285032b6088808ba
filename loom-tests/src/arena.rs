//! As much of the allocator's `arena` as its slabs need.

#[path = "../../allocator/src/arena/chunk.rs"]
pub(crate) mod chunk;
#[path = "../../allocator/src/arena/span.rs"]
mod span;

pub(crate) use self::chunk::Chunk;
use self::span::Span;
