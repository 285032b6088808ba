//! Size classes, the slabs that small blocks are cut from, and the pool that holds the slabs.
//!
//! This is a plain data structure, like `chunk`, whose chunks it is given.

#![allow(unsafe_code)]

mod check;
pub(crate) mod class;
mod descriptor;
mod pool;
pub(crate) mod run;
#[cfg(all(test, not(loom)))]
mod tests;

pub(crate) use self::class::SizeClass;
pub(crate) use self::descriptor::{Block, Descriptor, Slab};
pub(crate) use self::pool::SlabPool;
