//! A cache of memory registrations that hears of every release.
//!
//! RDMA cards, GPUs and io_uring pin the pages of a buffer, which is slow, so programs keep the
//! registration for next time. If the pages have been replaced by then, the device uses the old
//! ones. [`RegistrationCache`] listens to [`tapmalloc::events`] and drops such registrations. It
//! works whether or not tapmalloc is the program's allocator.
//!
//! ```
//! use std::ops::Range;
//! use tapmalloc_cache::{Options, Registrar, RegistrationCache};
//!
//! struct Card;
//!
//! impl Registrar for Card {
//!     type Key = u32;
//!     type Error = std::io::Error;
//!
//!     fn register(&self, pages: Range<usize>) -> std::io::Result<u32> {
//!         Ok(7) // Pin `pages`: `ibv_reg_mr`, say.
//!     }
//!
//!     fn deregister(&self, key: u32, pages: Range<usize>) {}
//! }
//!
//! let cache = RegistrationCache::new(Card, Options::new().byte_limit(1 << 30))?;
//! let buffer = vec![0_u8; 1 << 20];
//! let registration = cache.get(buffer.as_ptr(), buffer.len())?;
//! assert_eq!(*registration.key(), 7);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

// Each layer uses only those before it:
// error, options, registrar, fork, deferred → entry → hints, index → shared → store →
// registration → cache.

mod cache;
mod deferred;
mod entry;
mod error;
mod fork;
mod hints;
mod index;
mod options;
mod registrar;
mod registration;
mod shared;
mod store;

pub use cache::{RegistrationCache, Stats};
pub use error::{Error, SetupError};
pub use options::{Invalidation, Options};
pub use registrar::Registrar;
pub use registration::Registration;
