//! Settings from code.

use core::ffi::{CStr, c_char, c_int};
use core::fmt::{self, Write};
use core::mem::MaybeUninit;
use core::slice;

use tapmalloc::settings::{self, Error, Value};

/// Changes a setting now, whatever a variable has said. `name` is that of the variable, in any case
/// and with or without `TAPMALLOC_`. `value` is written as in the variable, and "" brings back
/// tapmalloc's own default. docs/configuration.md is the manual.
///
/// Returns 0, `-ENOENT` for an unknown name, `-EINVAL` for a bad value or a null, `-EPERM` if the
/// setting is read only at start-up, or the negative `errno` with which what it turns on failed.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tapmalloc_set(name: *const c_char, value: *const c_char) -> c_int {
    // SAFETY: the caller lends two C strings.
    match unsafe { text(name).zip(text(value)) } {
        Some((name, value)) => settings::set(name, value).map_or_else(refusal, |()| 0),
        None => -libc::EINVAL,
    }
}

/// Writes the value that a setting was last given, or else its default, as text: "on", "off", a
/// decimal number, a word or a path. It is "" if tapmalloc chooses as it goes. As `snprintf` does,
/// it writes at most `size` bytes, the last a zero, and returns the length of the whole text.
///
/// Returns `-ENOENT` for an unknown name, or `-EINVAL` for a null; `buffer` may be null if `size` is 0.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tapmalloc_get(
    name: *const c_char,
    buffer: *mut c_char,
    size: usize,
) -> c_int {
    // SAFETY: the caller lends a C string.
    let Some(name) = unsafe { text(name) }.filter(|_| size == 0 || !buffer.is_null()) else {
        return -libc::EINVAL;
    };
    let room = match size.min(isize::MAX as usize) {
        0 => &mut [],
        // SAFETY: the caller lends `size` bytes for writing.
        size => unsafe { slice::from_raw_parts_mut(buffer.cast(), size) },
    };
    let mut output = Output { room, length: 0 };
    match settings::get(name) {
        // A path need not be UTF-8.
        Ok(Value::Text(text)) => output.push(text.to_bytes()),
        Ok(value) => _ = write!(output, "{value}"),
        Err(error) => return refusal(error),
    }
    let end = output.length.min(size.saturating_sub(1));
    output.room.get_mut(end).map(|place| place.write(0));
    output.length as c_int
}

/// `None` for a null. What is not UTF-8 becomes "?", which is no name and no value.
///
/// # Safety
/// `text` is null or a C string.
unsafe fn text<'a>(text: *const c_char) -> Option<&'a str> {
    // SAFETY: a text that is not null is a C string.
    (!text.is_null()).then(|| unsafe { CStr::from_ptr(text) }.to_str().unwrap_or("?"))
}

fn refusal(error: Error) -> c_int {
    -match error {
        Error::Unknown => libc::ENOENT,
        Error::OnlyAtStart { .. } => libc::EPERM,
        Error::Failed(errno) => errno,
        _ => libc::EINVAL,
    }
}

/// Counts all bytes, and keeps those that fit.
struct Output<'a> {
    room: &'a mut [MaybeUninit<u8>],
    length: usize,
}

impl Output<'_> {
    fn push(&mut self, bytes: &[u8]) {
        for (place, &byte) in self.room.iter_mut().skip(self.length).zip(bytes) {
            place.write(byte);
        }
        self.length += bytes.len();
    }
}

impl Write for Output<'_> {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        self.push(text.as_bytes());
        Ok(())
    }
}
