//! The types and switches that all of the heap shares.

pub(crate) mod canary;
pub(crate) mod counters;
mod mode;
mod request;
pub(crate) mod role;
pub(crate) mod tag;

pub(crate) use self::mode::{CACHES, IS_ASKED, Mode};
pub(crate) use self::request::{FreedBy, Request, UNSIZED};
pub(crate) use self::tag::Tag;
