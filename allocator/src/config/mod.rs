//! Settings, read once from the program's defaults and the environment. Calls may change some.
//!
//! Nothing here allocates. It may call `os`.

#![allow(unsafe_code)]

mod defaults;
mod parse;
mod table;
mod values;

use core::ffi::c_int;
use core::fmt;
use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use core::sync::atomic::{AtomicBool, AtomicUsize};

pub use self::defaults::DefaultsNote;
pub use self::parse::Kind;
pub(crate) use self::table::Key;
pub use self::table::{GlibcNames, SETTINGS, Setting};
pub use self::values::Values;
use crate::os::line;
use crate::os::process::{self, Environment};

static VALUES: Values = Values::unset();
static IS_LOADED: AtomicBool = AtomicBool::new(false);

/// Reads the program's defaults and `environment`, unless one has been read already.
///
/// It waits for nobody: a wrapper of a function that it calls may come back here, and a child may
/// be forked halfway. Calls that overlap all store the same values, and only the first complains.
pub(crate) fn load(environment: Environment) {
    static HAS_BEGUN: AtomicBool = AtomicBool::new(false);
    if IS_LOADED.load(Acquire) {
        return;
    }
    // They are part of the program, so a set-user-id one has them too.
    defaults::each_entry(read_default);
    if !process::is_secure() {
        // libc has no environment yet in `.preinit_array`. If none is found, a constructor brings it.
        let Some(environment) = environment.or_initial() else {
            return;
        };
        let is_first = !HAS_BEGUN.swap(true, Relaxed);
        let complain = &mut |message: fmt::Arguments<'_>| {
            if is_first {
                line::report(message);
            }
        };
        environment.for_each(|entry| VALUES.read_entry(entry.to_bytes(), complain));
    }
    IS_LOADED.store(true, Release);
}

/// Complains of each entry once, though [`load`] may run again.
#[cold]
fn read_default(index: usize, entry: &'static [u8]) {
    static READ: AtomicUsize = AtomicUsize::new(0);
    let is_first = READ.fetch_max(index + 1, Relaxed) <= index;
    VALUES.read_default(entry, &mut |message| {
        if is_first {
            line::report(message);
        }
    });
}

/// Applies a call of `mallopt`. False if the parameter is not one of ours.
pub(crate) fn set_parameter(parameter: c_int, value: c_int) -> bool {
    VALUES.set_parameter(parameter, value)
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

    /// Sets or unsets a live setting. None is [`Kind::Text`], whose value is an address.
    pub(crate) fn replace(self, value: Option<usize>) {
        if self.setting().is_live && !matches!(self.setting().kind, Kind::Text) {
            VALUES.replace(self, value);
        }
    }

    /// The value of a [`Kind::Text`] setting.
    pub(crate) fn text(self) -> Option<&'static core::ffi::CStr> {
        let is_text = matches!(SETTINGS[self as usize].kind, Kind::Text);
        let address = self.get().filter(|_| is_text)?;
        // SAFETY: such a value is the address of the tail of an environment string or a default.
        Some(unsafe { core::ffi::CStr::from_ptr(core::ptr::with_exposed_provenance(address)) })
    }
}
