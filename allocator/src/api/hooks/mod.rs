//! The hooks that turn other code's calls to `mmap` and its kin into [events](crate::events).
//!
//! They work whether or not tapmalloc is the program's allocator. They go in at load if
//! `TAPMALLOC_MMAP_HOOK_MODE` is set, and otherwise at the first subscription that needs them.
//! Subscribing succeeds without them, so code that must not miss a release asks first:
//!
//! ```
//! let health = tapmalloc::hooks::check()?;
//! if !health.route("munmap").is_some_and(|route| route.is_seen()) {
//!     eprintln!("not caching registrations:\n{health}");
//! }
//! # Ok::<(), tapmalloc::events::Error>(())
//! ```

mod health;
pub mod orig;
mod probes;
mod witness;

use core::ffi::CStr;
use core::fmt;

pub use self::health::{Health, Route, check};
use crate::api::events::Error;
use crate::event::Kind;
use crate::hub;
pub use crate::hub::Mode;

/// Puts the hooks in now, if they are not in yet, and returns the mode in use.
pub fn install() -> Result<Mode, Unavailable> {
    (hub::get().install)();
    let status = (hub::get().status)();
    match status.mode {
        Mode::None => Err(Unavailable(status.shortfall().unwrap_or_default())),
        mode => Ok(mode),
    }
}

/// The mode in use. This installs nothing.
pub fn mode() -> Mode {
    (hub::get().status)().mode
}

/// Declares that the program has hooks of its own for `kinds`, among `VM_MAPPED` and
/// `VM_UNMAPPED`, and will [emit](crate::events::emit) them. Subscribing to those then installs
/// nothing. This replaces the last declaration; hooks that are in stay in, and go on reporting.
pub fn set_external(kinds: Kind) -> Result<(), Error> {
    if kinds != Kind::NONE {
        super::events::check(kinds, Kind::PAGES)?;
    }
    (hub::get().set_external)(kinds);
    Ok(())
}

/// There are no hooks: they are switched off, the program is static, or the system forbids them.
/// It displays as the reason.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Unavailable(&'static CStr);

impl Unavailable {
    /// For the C API: the reason.
    #[doc(hidden)]
    pub fn c_string(&self) -> &'static CStr {
        self.0
    }
}

impl fmt::Display for Unavailable {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(self.0.to_str().unwrap_or_default())
    }
}

impl core::error::Error for Unavailable {}
