//! Why a request was refused.

use core::fmt;

use super::Kind;

/// Why a request was refused. Nothing has changed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Error {
    /// The set of kinds is empty.
    NoKinds,
    /// These bits name no kind.
    UnknownKinds(Kind),
    /// These kinds do not go with this request.
    UnsuitableKinds(Kind),
    /// There are 64 subscribers already.
    TooManySubscribers,
    /// There is no memory for the handler or the queue.
    OutOfMemory,
    /// The target is not [native](crate::IS_NATIVE).
    Unsupported,
}

impl fmt::Display for Error {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::NoKinds => out.write_str("no kind of event was named; name at least one"),
            Self::UnknownKinds(kinds) => {
                write!(
                    out,
                    "{kinds:?} is no kind of event; use the constants of `Kind`"
                )
            }
            Self::UnsuitableKinds(kinds) => write!(
                out,
                "{kinds:?} does not go with this request; its documentation lists the kinds that do"
            ),
            Self::TooManySubscribers => out.write_str(
                "there are 64 subscribers already; end a subscription, or share a handler",
            ),
            Self::OutOfMemory => {
                out.write_str("there is no memory for the subscription; ask for a smaller one")
            }
            Self::Unsupported => {
                out.write_str("tapmalloc has no events on this target; check tapmalloc::IS_NATIVE")
            }
        }
    }
}

impl core::error::Error for Error {}

/// `kinds` must be some of `allowed`.
#[cfg(native)]
pub(in crate::api) fn check(kinds: Kind, allowed: Kind) -> Result<(), Error> {
    match (kinds.without(Kind::KNOWN), kinds.without(allowed)) {
        _ if kinds == Kind::NONE => Err(Error::NoKinds),
        (_, Kind::NONE) => Ok(()),
        (Kind::NONE, unsuitable) => Err(Error::UnsuitableKinds(unsuitable)),
        (unknown, _) => Err(Error::UnknownKinds(unknown)),
    }
}
