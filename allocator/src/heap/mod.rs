//! The heap: it routes each size to a thread's bins, an arena or a mapping of its own, and moves
//! memory between them and the kernel.
//!
//! | Size | Served from | Freed to |
//! |---|---|---|
//! | to 1 KiB | the thread's bin, refilled from slabs | that bin, or back to its arena in batches |
//! | to 64 KiB | the thread's bin, or an arena chunk | the freeing thread's bin |
//! | to the threshold | an arena chunk | the arena |
//! | above | a direct map | the kernel |
//!
//! No lock is held during a system call or an event, and no thread holds two. It may call every
//! layer below it, and reaches events through `tap` alone.

#![allow(unsafe_code)]

mod affinity;
mod check;
mod checked;
mod depot;
mod direct;
mod draw;
mod entry;
mod flush;
mod foreign;
mod fork;
mod found;
mod growth;
mod guard;
mod headcount;
mod huge_pages;
mod lifecycle;
mod page_map;
mod paging;
mod purge;
mod refill;
mod release;
pub(crate) mod report;
mod resize;
mod role;
mod route;
mod shard;
mod stock;
mod stranded;
mod sweep;
mod tag;
mod tap;
mod thinned;
mod watch;

pub use self::check::check;
pub(crate) use self::entry::*;
pub(crate) use self::lifecycle::set_parameter;
pub(crate) use self::resize::Fit;

/// Gives back all that can be, but for `pad` bytes of each arena. Returns how many bytes went.
pub(crate) fn trim(pad: usize) -> usize {
    release::trim(pad, tap::Caller::Freeing)
}
