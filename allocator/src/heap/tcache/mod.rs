//! Moving blocks between a thread's cache and the arenas, and giving the cache its arena.

pub(crate) mod binding;
pub(crate) mod flush;
pub(crate) mod gc;
pub(crate) mod lifetime;
pub(crate) mod refill;
mod storage;
mod visit;

pub(crate) use self::visit::visit;
