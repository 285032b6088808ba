//! Why bytes are not a trace that this release can read.

use core::fmt;

/// A reason to reject a trace.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum FormatError {
    /// The file does not begin as a trace does.
    Foreign,
    /// A later release wrote something that cannot be skipped.
    Newer,
    /// The bytes end in the middle of a header or a record.
    Truncated,
    /// The bytes break the rule that is named.
    Damaged(&'static str),
}

impl fmt::Display for FormatError {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Foreign => formatter.write_str("not a tapmalloc trace"),
            Self::Newer => formatter.write_str("written by a newer tapmalloc"),
            Self::Truncated => formatter.write_str("cut short"),
            Self::Damaged(rule) => write!(formatter, "damaged: {rule}"),
        }
    }
}

impl core::error::Error for FormatError {}
