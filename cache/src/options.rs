//! What a cache is made with.

/// How a cache learns that pages have gone.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Invalidation {
    /// From events, with the hooks in. Making the cache fails if there can be none.
    #[default]
    Hooks,
    /// From the [backstop](tapmalloc::backstop) too, which sees inline system calls. Each look-up
    /// makes a system call, and pages that cannot be watched are not cached.
    Backstop,
    /// From whatever events come, for a program that [emits](tapmalloc::events::emit) its own.
    Events,
    /// Only from [`invalidate`](crate::RegistrationCache::invalidate).
    Manual,
}

/// The limits of a cache, and how it hears of releases.
#[derive(Clone, Copy, Debug)]
#[must_use]
pub struct Options {
    pub(crate) byte_limit: usize,
    pub(crate) count_limit: usize,
    pub(crate) invalidation: Invalidation,
}

impl Options {
    /// No limits, and [`Invalidation::Hooks`].
    pub const fn new() -> Self {
        Self {
            byte_limit: usize::MAX,
            count_limit: usize::MAX,
            invalidation: Invalidation::Hooks,
        }
    }

    /// The most bytes to keep registered. Pages in two registrations count twice.
    ///
    /// Idle registrations make room for a new one. If those in use leave none, the new one is made
    /// all the same, and lasts only while it is held.
    pub const fn byte_limit(mut self, bytes: usize) -> Self {
        self.byte_limit = bytes;
        self
    }

    /// The most registrations to keep. It acts as the [byte limit](Self::byte_limit) does.
    pub const fn count_limit(mut self, count: usize) -> Self {
        self.count_limit = count;
        self
    }

    /// Chooses how the cache learns that pages have gone.
    pub const fn invalidation(mut self, invalidation: Invalidation) -> Self {
        self.invalidation = invalidation;
        self
    }
}

impl Default for Options {
    fn default() -> Self {
        Self::new()
    }
}
