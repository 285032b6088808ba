//! Who listens to what, and how an event reaches them.
//!
//! Invariant: delivery takes no lock, allocates nothing and leaves `errno` alone, so that it can
//! run inside `malloc`, `munmap` and a signal handler, and a handler can call back into the two.
//!
//! Only the copy of the crate that owns the process's events uses the state here; everything else
//! comes through `hub`. It may call `os`, `sync` and `config`, and heaps only through [`heaps`].

#![allow(unsafe_code)]

pub(crate) mod deferred;
mod deliver;
mod fork;
pub(crate) mod heaps;
mod kind;
pub(crate) mod log;
pub(crate) mod pages;
mod readers;
mod record;
mod registry;
mod release;
pub(crate) mod ring;
mod subscribe;
mod thread;

#[cfg(feature = "record")]
pub(crate) use self::deliver::subscribers;
pub(crate) use self::deliver::{Handler, Phase, send, send_call, unusual, wanted};
pub use self::kind::{Flags, Kind};
pub use self::record::Event;
pub(crate) use self::release::{Release, in_flight};
pub(crate) use self::subscribe::{Destructor, Request, subscribe, unsubscribe};
pub(crate) use self::thread::{in_handler, thread_flags, with_flags};
