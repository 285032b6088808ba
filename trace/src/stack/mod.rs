//! Captures the calling thread's stack as one frame number, without frame pointers, locks or
//! allocation.
//!
//! | Module | Its job |
//! |---|---|
//! | `object` | Reads a loaded ELF object. |
//! | `loader` | Finds the ELF object that holds an address. |
//! | `rule` | Reduces an address's `.eh_frame` entry to a rule that is quick to follow. |
//! | `code` | Caches rules, numbers modules, and notices one that was closed. |
//! | `memory` | Reads stack words without faulting. |
//! | `step` | Follows one rule. |
//! | `tree` | Numbers stacks. |
//! | `previous` | Keeps the last walk, and tells where a new one meets it. |
//! | `walk` | Follows rules until it meets the previous stack. |
//! | `once` | Follows rules to the end, with no cache, for the report of a crash. |
//! | `depot` | Keeps stacks in memory, where there is no trace. |

#![allow(unsafe_code)]

mod code;
mod depot;
mod loader;
mod memory;
mod object;
mod once;
mod previous;
mod registers;
mod rule;
mod step;
mod tree;
mod walk;

pub(crate) use depot::KeptModule;
pub use depot::{Depot, KeptFrame, Stacks};
pub use loader::Loader;
pub use object::CodeRange;
pub use once::Position;
pub use walk::Unwinder;

/// A deeper stack loses its outermost frames.
const DEPTH: usize = 256;

/// Spreads an address over all 64 bits, of which the high ones are the best.
#[inline(always)]
fn spread(address: u64) -> u64 {
    address.wrapping_mul(0x9e37_79b9_7f4a_7c15)
}
