//! Catches other code's calls to `mmap` and its kin, and raises their events.
//!
//! Invariant: a hooked call has the result and `errno` of the real one, unless a handler supplies
//! its own, and every range that it may release is announced before it is made.
//!
//! Only the copy of the crate that owns the events installs hooks. It stands on `hub` and the
//! `reloc` crate. Each file uses only those before it:
//! `call`, `chain`, `host`, `link_map`, `shortfall` → `effects`, `later_patcher` → `observe`, `usual` →
//! `dlclose`, `process_madvise` → `syscall`, `functions` → `install`.

#![allow(unsafe_code)]

mod call;
mod chain;
mod dlclose;
mod effects;
mod functions;
pub(crate) mod host;
mod install;
mod later_patcher;
pub(crate) mod link_map;
mod observe;
mod process_madvise;
mod segments;
mod shortfall;
mod syscall;
mod usual;

pub(crate) use self::chain::swap_known;
pub(crate) use self::install::{are_needed_for, asked_mode, install, set_external, status};
pub(crate) use self::shortfall::{Failure, confirm};
#[cfg(feature = "record")]
pub(crate) use self::syscall::{Listener, ON_SECCOMP};
