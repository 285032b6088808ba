//! What each thread has to itself: a cache of free blocks (tcache), reached through one word of TLS.
//!
//! Nothing here takes a lock or moves blocks to or from an arena; `heap` does that.

#![allow(unsafe_code)]

mod bin;
mod cache;
mod claim;
mod clock;
mod countdown;
mod current;
mod free_run;
mod gate;
mod gate_ref;
mod keyed_tag;
mod registry;
mod sizing;

pub(crate) use self::bin::CacheBin;
pub(crate) use self::cache::Cache;
pub(crate) use self::current::{forbid_cache, set_cache, with_cache, with_gate};
pub(crate) use self::gate::Position;
pub(crate) use self::gate_ref::{GateRef, Ref, TagLookup, unlikely};
pub(crate) use self::keyed_tag::KeyedTag;
pub(crate) use self::registry::Registry;
pub(crate) use self::sizing::Sizing;
