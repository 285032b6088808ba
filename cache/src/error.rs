//! Why a cache could not be made, and why a look-up failed.

use std::{error, fmt};

use tapmalloc::{backstop, events, hooks};

/// Why there is no cache: it would not hear of releases.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum SetupError {
    /// The hooks could not be put in.
    Hooks(hooks::Unavailable),
    /// The backstop could not be started.
    Backstop(backstop::Error),
    /// The subscription was refused.
    Events(events::Error),
}

impl fmt::Display for SetupError {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str("the cache would not hear of releases: ")?;
        match self {
            Self::Hooks(cause) if !tapmalloc::IS_NATIVE => cause.fmt(out),
            Self::Hooks(cause) => write!(out, "{cause}; allow hooks, or register each time"),
            Self::Backstop(cause) => cause.fmt(out),
            Self::Events(cause) => cause.fmt(out),
        }
    }
}

impl error::Error for SetupError {}

/// Why there is no registration.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Error<E> {
    /// The range is empty, or runs past the end of the address space.
    BadRange,
    /// The cache was made before a `fork`, and this is the child.
    Forked,
    /// The registrar refused it.
    Refused(E),
}

impl<E: fmt::Display> fmt::Display for Error<E> {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::BadRange => out.write_str(
                "the range is empty or runs past the end of the address space; check its size",
            ),
            Self::Forked => out.write_str(
                "the cache holds the parent process's registrations; make a new one after a fork",
            ),
            Self::Refused(cause) => write!(out, "the pages could not be registered: {cause}"),
        }
    }
}

impl<E: fmt::Debug + fmt::Display> error::Error for Error<E> {}
