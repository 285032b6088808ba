//! The types and switches that all of the heap shares.

pub(crate) mod canary;
mod mode;
mod request;
pub(crate) mod role;
pub(crate) mod tag;

pub(crate) use self::mode::{CACHES, Mode};
pub(crate) use self::request::{FreedBy, Request, UNSIZED};
pub(crate) use self::tag::Tag;
