//! Runs a child on glibc's `malloc` or on ours.

use crate::{Run, shared_library};

/// Whose `malloc` a child gets.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Allocator {
    /// The C library's own.
    Glibc,
    /// `libtapmalloc.so`, preloaded.
    Tapmalloc,
}

impl Allocator {
    /// Both, with the reference first.
    pub const BOTH: [Self; 2] = [Self::Glibc, Self::Tapmalloc];
}

impl Run {
    /// Chooses the child's `malloc`.
    pub fn on(self, allocator: Allocator) -> Self {
        match allocator {
            Allocator::Glibc => self,
            Allocator::Tapmalloc => self.preload(shared_library()),
        }
    }
}
