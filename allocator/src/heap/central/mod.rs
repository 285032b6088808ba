//! The arenas: the memory that threads share, each part behind its own lock.

pub(crate) mod allocate;
mod arena;
pub(crate) mod free;
pub(crate) mod huge_pages;
mod loans;
pub(crate) mod prefault;
pub(crate) mod retention;
mod state;
pub(crate) mod table;
mod transfer;

pub(crate) use self::arena::Arena;
pub(crate) use self::state::ArenaState;
