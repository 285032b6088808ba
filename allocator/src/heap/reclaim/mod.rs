//! Keeping RSS down: when free pages go back to the kernel, and how.

mod decay;
mod purge;
mod reuse;

pub(crate) use self::decay::{after_free, after_thread_exit, make_way, trim};
pub(crate) use self::purge::abandon_loans;
pub(crate) use self::reuse::after_allocation;
