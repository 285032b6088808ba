//! Settings, read once from the environment and changed only by `mallopt`.
//!
//! Nothing here allocates. It may call `os`.

#![allow(unsafe_code)]

mod parse;
mod table;
mod values;

use core::ffi::c_int;

pub use self::parse::Kind;
pub(crate) use self::table::Key;
pub use self::table::{GlibcNames, SETTINGS, Setting};
pub use self::values::Values;
use crate::os::line;
use crate::os::process::{self, Environment};

static VALUES: Values = Values::unset();
static LOADED: spin::Once = spin::Once::new();

/// Reads `environment`, unless one has been read already.
pub(crate) fn load(environment: Environment) {
    LOADED.call_once(|| {
        if !process::is_secure() {
            environment.for_each(|entry| VALUES.read_entry(entry.to_bytes(), &mut line::report));
        }
    });
}

/// Applies a call of `mallopt`.
pub(crate) fn set_parameter(parameter: c_int, value: c_int) {
    VALUES.set_parameter(parameter, value);
}

impl Key {
    /// The value, if one was given. Nothing is set before [`load`].
    #[inline]
    pub(crate) fn get(self) -> Option<usize> {
        VALUES.get(self)
    }

    /// True if the setting was given a value other than 0.
    #[inline]
    pub(crate) fn is_on(self) -> bool {
        self.get().is_some_and(|value| value != 0)
    }

    /// The value of a [`Kind::Text`] setting.
    #[cfg(feature = "record")]
    pub(crate) fn text(self) -> Option<&'static core::ffi::CStr> {
        let is_text = matches!(SETTINGS[self as usize].kind, Kind::Text);
        let address = self.get().filter(|_| is_text)?;
        // SAFETY: such a value is the address of the tail of an environment string.
        Some(unsafe { core::ffi::CStr::from_ptr(core::ptr::with_exposed_provenance(address)) })
    }
}
