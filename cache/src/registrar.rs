//! What a cache needs from a device.

use std::ops::Range;

/// A pair of calls that pin and unpin pages.
///
/// The cache makes them on the threads that use it, never in an event handler and never under a
/// lock. So they may allocate, free, block and use the cache.
pub trait Registrar {
    /// What names a registration to the device.
    type Key: Send + Sync + 'static;
    /// Why one was refused.
    type Error;

    /// Registers `pages`, which may overlap those of other registrations.
    fn register(&self, pages: Range<usize>) -> Result<Self::Key, Self::Error>;

    /// Undoes one `register`. The pages may have been unmapped since.
    fn deregister(&self, key: Self::Key, pages: Range<usize>);
}
