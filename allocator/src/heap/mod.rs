//! The heap: it routes each size to a thread's cache, an arena or a mapping of its own, and moves
//! memory between them and the kernel.
//!
//! `docs/architecture.md` has the order of these modules, a glossary, and the call
//! trees of `malloc` and `free`. No lock is held during an event, so whatever its handler allocates or
//! frees finds the heap in order. Nor is one held during a system call, but for the fences that
//! empty other threads' caches.

#![allow(unsafe_code)]

mod base;
mod central;
mod direct;
mod front;
pub(crate) mod guard;
mod init;
pub(crate) mod inspect;
mod reclaim;
pub(crate) mod sampler;
pub(crate) mod survey;
mod tcache;
mod vm;

pub(crate) use self::base::FreedBy;
pub(crate) use self::front::*;
pub use self::init::at_relocation;
pub(crate) use self::init::{follow_setting, set_parameter, start};
pub(crate) use self::reclaim::trim;
pub(crate) use self::vm::pages::Caller;
