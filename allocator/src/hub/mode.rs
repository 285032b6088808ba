//! The hook modes.

use core::fmt;

/// How other code's calls are caught.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
#[repr(u32)]
pub enum Mode {
    /// They are not. The heap still reports its own pages.
    None = 0,
    /// GOT slots, data relocations and libc's symbol table lead to the hooks.
    Reloc = 1,
    /// libc's entry points do too, which catches its internal calls.
    Patch = 2,
}

impl fmt::Display for Mode {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.pad(match self {
            Self::None => "none",
            Self::Reloc => "reloc",
            Self::Patch => "patch",
        })
    }
}
