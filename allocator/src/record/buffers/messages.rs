//! What the user is told about buffers.

use core::fmt;

use crate::config::Key;
use crate::os::line::{self, Escaped};

pub(super) fn log(message: fmt::Arguments<'_>) {
    if Key::Log.is_on() {
        line::report(message);
    }
}

pub(super) fn refuse(name: &[u8], outcome: &str, reason: &dyn fmt::Display) {
    line::report(format_args!("{} {outcome}: {reason}", Escaped(name)));
}
