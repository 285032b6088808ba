//! Who listens to what, and how an event reaches them.
//!
//! Invariant: delivery takes no lock, allocates nothing and leaves `errno` alone, so that it can
//! run inside `malloc` and `munmap`, and a handler can call back into both.
//!
//! Only the copy of the crate that owns the process's events uses the state here; everything else
//! comes through `hub`. It may call `os`, `sync` and `config`, and heaps only through [`heaps`].

#![allow(unsafe_code)]

mod deliver;
mod fork;
pub(crate) mod heaps;
mod kind;
pub(crate) mod log;
pub(crate) mod pages;
pub(crate) mod put_off;
mod record;
mod registry;
mod release;
pub(crate) mod ring;
mod seats;
mod subscribe;
mod thread;

pub(crate) use self::deliver::{Phase, send, send_call, unusual, wanted};
pub use self::kind::{Flags, Kind};
pub use self::record::Event;
pub(crate) use self::release::{Release, in_flight};
pub(crate) use self::subscribe::{Destructor, Handler, Request, subscribe, unsubscribe};
pub(crate) use self::thread::{in_handler, thread_flags, with_flags};

static REGISTRY: registry::Registry = registry::Registry::new();

/// How many subscribers want any of `kinds`.
#[cfg(feature = "record")]
pub(crate) fn subscribers(kinds: Kind) -> u32 {
    REGISTRY.listeners(kinds.bits()).count_ones()
}
