//! Keeping RSS down: when free pages go back to the kernel, and how.

pub(crate) mod decay;
mod eager;
mod purge;
mod reuse;
pub(crate) mod wake;

pub(crate) use self::decay::{after_free, after_thread_exit};
pub(crate) use self::eager::{make_way, trim};
pub(crate) use self::purge::abandon_loans;
pub(crate) use self::reuse::after_allocation;
