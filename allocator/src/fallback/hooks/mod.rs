//! Hooks on `mmap` and its kin. There are none on this target.

#![allow(unused_variables, reason = "the names are part of the documentation")]

#[path = "../../hub/mode.rs"]
mod mode;
pub mod orig;

use core::convert::Infallible;
use core::fmt;

pub use self::mode::Mode;
use super::events::{Error, Kind};

/// Fails, and says why.
pub fn install() -> Result<Mode, Unavailable> {
    let reason = "tapmalloc has no hooks on this target; check tapmalloc::IS_NATIVE";
    Err(Unavailable(reason))
}

/// [`Mode::None`].
pub fn mode() -> Mode {
    Mode::None
}

/// Fails with [`Error::Unsupported`].
pub fn set_external(kinds: Kind) -> Result<(), Error> {
    Err(Error::Unsupported)
}

/// Fails with [`Error::Unsupported`].
pub fn check() -> Result<Health, Error> {
    Err(Error::Unsupported)
}

/// There are no hooks. It displays as the reason.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Unavailable(&'static str);

impl fmt::Display for Unavailable {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(self.0)
    }
}

impl core::error::Error for Unavailable {}

/// What [`check`] found. There is none on this target.
#[derive(Clone, Debug)]
pub struct Health {
    never: Infallible,
}

impl Health {
    /// The mode in use.
    pub fn mode(&self) -> Mode {
        match self.never {}
    }

    /// Every route.
    pub fn routes(&self) -> &[Route] {
        match self.never {}
    }

    /// The route called `name`.
    pub fn route(&self, name: &str) -> Option<&Route> {
        match self.never {}
    }
}

impl fmt::Display for Health {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.never {}
    }
}

/// One way to release memory. There is none on this target.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Route {
    never: Infallible,
}

impl Route {
    /// Its name, such as `munmap`.
    pub fn name(&self) -> &'static str {
        match self.never {}
    }

    /// Whether its event came.
    pub fn is_seen(&self) -> bool {
        match self.never {}
    }

    /// Why its event did not come.
    pub fn reason(&self) -> Option<&'static str> {
        match self.never {}
    }
}
