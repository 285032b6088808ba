//! Lines on standard error, written without allocating and without stdio.
//!
//! A line that cannot be written is dropped, and raises no signal.

use core::fmt::{self, Write};

use super::raw::{self, pointer};
use super::signals;

const CAPACITY: usize = 1024;

/// Text under construction, with a byte that ends it. What does not fit is cut off.
pub(crate) struct Text<const SIZE: usize> {
    bytes: [u8; SIZE],
    length: usize,
}

impl<const SIZE: usize> Text<SIZE> {
    pub(crate) fn ending_in(end: u8) -> Self {
        let bytes = [end; SIZE];
        Self { bytes, length: 0 }
    }

    /// Adds bytes, which need not be UTF-8.
    pub(crate) fn extend(&mut self, bytes: &[u8]) {
        let room = self.bytes.iter_mut().take(SIZE - 1).skip(self.length);
        for (slot, &byte) in room.zip(bytes) {
            *slot = byte;
            self.length += 1;
        }
    }

    /// The text and its end.
    pub(crate) fn as_bytes(&self) -> &[u8] {
        self.bytes.get(..=self.length).unwrap_or_default()
    }
}

impl<const SIZE: usize> Write for Text<SIZE> {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        self.extend(text.as_bytes());
        Ok(())
    }
}

/// Writes `tapmalloc: <message>` and a newline.
#[cold]
pub fn report(message: fmt::Arguments<'_>) {
    write(format_args!("tapmalloc: {message}"));
}

/// Writes `message` and a newline in one call, so that lines of different threads do not mix.
#[cold]
pub(crate) fn write(message: fmt::Arguments<'_>) {
    write_to(libc::STDERR_FILENO, message);
}

/// As [`write()`], to any descriptor.
#[cold]
pub(crate) fn write_to(descriptor: i32, message: fmt::Arguments<'_>) {
    let mut line = Text::<CAPACITY>::ending_in(b'\n');
    // `Text` never fails, and a `Display` that does has still left something worth showing.
    let _ = line.write_fmt(message);
    write_bytes(descriptor, line.as_bytes());
}

/// Writes all of `rest`, in one call if the descriptor takes it.
#[cold]
pub(crate) fn write_bytes(descriptor: i32, mut rest: &[u8]) {
    _ = signals::harmlessly(|| {
        while !rest.is_empty() {
            let arguments = [descriptor as usize, pointer(rest), rest.len()];
            // SAFETY: `rest` is readable for its length.
            match unsafe { raw::call(libc::SYS_write, arguments) } {
                Ok(0) => break,
                Ok(count) => rest = rest.get(count..).unwrap_or_default(),
                Err(libc::EINTR) => {}
                Err(error) => return Err(error),
            }
        }
        Ok(())
    });
}

/// Reports `message` and aborts the process.
#[cold]
pub(crate) fn abort(message: fmt::Arguments<'_>) -> ! {
    report(message);
    // SAFETY: `abort` has no preconditions.
    unsafe { libc::abort() }
}

/// Shows bytes of unknown origin on one line.
pub(crate) struct Escaped<'a>(pub(crate) &'a [u8]);

impl fmt::Display for Escaped<'_> {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        const SHOWN: usize = 100;
        for &byte in self.0.iter().take(SHOWN) {
            match byte {
                b' '..=b'~' => formatter.write_char(char::from(byte))?,
                _ => write!(formatter, "\\x{byte:02x}")?,
            }
        }
        formatter.write_str(if self.0.len() > SHOWN { "..." } else { "" })
    }
}
