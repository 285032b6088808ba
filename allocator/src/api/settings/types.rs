//! What a setting holds, and why it was not changed.

use core::ffi::{CStr, c_int};
use core::fmt;

/// The value of a setting. It displays as text that its variable takes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Value {
    /// None is given, and none is fixed: tapmalloc chooses as it goes, or has no file to write. It
    /// displays as nothing.
    Unset,
    /// On or off.
    Switch(bool),
    /// A count, or a size in bytes.
    Number(usize),
    /// One of the setting's words.
    Word(&'static str),
    /// Any text, such as a path.
    Text(&'static CStr),
}

impl fmt::Display for Value {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Unset => Ok(()),
            Self::Switch(on) => out.write_str(if *on { "on" } else { "off" }),
            Self::Number(number) => write!(out, "{number}"),
            Self::Word(word) => out.write_str(word),
            Self::Text(text) => text.to_bytes().utf8_chunks().try_for_each(|chunk| {
                let rest = if chunk.invalid().is_empty() {
                    ""
                } else {
                    "\u{fffd}"
                };
                write!(out, "{}{rest}", chunk.valid())
            }),
        }
    }
}

/// Why a setting was not read or changed. It is as it was.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Error {
    /// No setting has that name.
    Unknown,
    /// The setting does not take that value.
    #[non_exhaustive]
    Invalid {
        /// The setting's variable.
        name: &'static str,
        /// What it takes, in words.
        expected: &'static str,
    },
    /// The setting is read only at start-up.
    #[non_exhaustive]
    OnlyAtStart {
        /// The setting's variable.
        name: &'static str,
    },
    /// What the setting turns on did not start, with this `errno`: `EDEADLK` in an event's handler.
    Failed(c_int),
    /// The target is not [native](crate::IS_NATIVE).
    Unsupported,
}

impl fmt::Display for Error {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Unknown => out.write_str("no setting has that name; `tapmalloc info` lists them"),
            Self::Invalid { name, expected } => write!(out, "{name} takes {expected}"),
            Self::OnlyAtStart { name } => write!(
                out,
                "{name} is read only at start-up; set the variable, or give the program a default \
                 with tapmalloc::defaults!"
            ),
            Self::Failed(errno) => write!(
                out,
                "what the setting turns on did not start (errno {errno}); set it outside an \
                 event's handler, and check the limits on threads and memory"
            ),
            Self::Unsupported => out
                .write_str("tapmalloc has no settings on this target; check tapmalloc::IS_NATIVE"),
        }
    }
}

impl core::error::Error for Error {}
