//! The heap's calls, from the fast paths down to the choice of where a block comes from.
//!
//! A call that fails sets `errno` to `ENOMEM`; no other changes it.

mod fast;
mod foreign;
mod instrument;
mod lookup;
mod resize;
mod route;
mod slow;

pub(crate) use self::fast::*;
pub(crate) use self::lookup::owns;
pub(crate) use self::slow::{allocate as allocate_slowly, usable_size};
