//! Why a request was refused.

use core::ffi::CStr;
use core::fmt;

/// Why a request was refused. The call that returns one leaves no hook of its own behind.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Error {
    /// The process has no shared libc, so its calls go through no table that could be rewritten.
    StaticExecutable,
    /// No loaded object defines the function, in the version and object that the hook names.
    NotFound {
        /// The function.
        name: &'static CStr,
    },
    /// Two hooks in one list aim at the same function.
    Duplicate {
        /// The function.
        name: &'static CStr,
    },
    /// Another hooker stands in front of this hook.
    Covered {
        /// The function.
        name: &'static CStr,
    },
    /// More than 16 replacements for indirect functions (`STT_GNU_IFUNC`) were asked for.
    TooManyIndirect {
        /// The function that found no place.
        name: &'static CStr,
    },
    /// The kernel refused to change a page's protection.
    Protection {
        /// An address in the page.
        address: usize,
        /// What `mprotect` answered.
        errno: i32,
    },
    /// The function does not start with instructions that can be replaced. More can be while the
    /// process has never had a second thread.
    Unpatchable {
        /// The function.
        name: &'static CStr,
    },
    /// No page could be mapped within a jump's reach of the function.
    NoRoom {
        /// The function.
        name: &'static CStr,
    },
    /// Other threads loaded objects without a pause, and this request needs one.
    Busy,
    /// The address lies in no object that the loader can pin.
    NoObject {
        /// The address.
        address: usize,
    },
}

impl fmt::Display for Error {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let text = |name: &'static CStr| name.to_str().unwrap_or("?");
        match *self {
            Self::StaticExecutable => {
                out.write_str("the program has no shared libc to hook; link it dynamically")
            }
            Self::NotFound { name } => write!(
                out,
                "no loaded object defines the function `{}` as asked; load its library first, \
                 or make the hook optional",
                text(name)
            ),
            Self::Duplicate { name } => write!(
                out,
                "`{}` is in the list twice; install the second hook in a call of its own",
                text(name)
            ),
            Self::Covered { name } => write!(
                out,
                "another hook stands in front of `{}`; remove that one first",
                text(name)
            ),
            Self::TooManyIndirect { name } => write!(
                out,
                "`{}` is an indirect function, and all 16 places for those are taken; hook fewer",
                text(name)
            ),
            Self::Protection { address, errno } => write!(
                out,
                "mprotect refused the page at {address:#x} (errno {errno}); look for \
                 PR_SET_MDWE, mseal, seccomp or an SELinux policy"
            ),
            Self::Unpatchable { name } => write!(
                out,
                "the first instructions of `{}` cannot be moved safely; patch it before starting \
                 threads, remove a breakpoint there, or redirect it instead",
                text(name)
            ),
            Self::NoRoom { name } => write!(
                out,
                "no free page lies near `{}`; patch it before the address space fills up",
                text(name)
            ),
            Self::Busy => out.write_str("other threads keep loading objects; try again"),
            Self::NoObject { address } => write!(
                out,
                "{address:#x} lies in no loaded object; pass the address of a function or static"
            ),
        }
    }
}

impl core::error::Error for Error {}
