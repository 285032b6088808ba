//! The process's mappings, read from `/proc` through a small buffer on the stack.

use core::ffi::c_long;
use core::ops::Range;

use super::errno;

/// One line of `/proc/self/maps`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Mapping {
    pub(crate) range: Range<usize>,
    /// Its `PROT_` bits.
    pub(crate) protection: i32,
    pub(crate) offset: usize,
    /// Whether it is part of a System V segment.
    pub(crate) is_segment: bool,
}

/// Visits each mapping in order of address. False if the list could not be read to its end.
pub(crate) fn each_mapping(visit: &mut dyn FnMut(Mapping)) -> bool {
    errno::preserve(|| read(visit))
}

fn read(mut visit: impl FnMut(Mapping)) -> bool {
    // `/proc/self` lists nothing once the first thread has exited.
    let path = c"/proc/thread-self/maps".as_ptr();
    let flags = c_long::from(libc::O_RDONLY | libc::O_CLOEXEC);
    // libc's `open`, `read` and `close` are cancellation points, which `shmdt` is not.
    // SAFETY: the path ends in a zero byte.
    let file =
        unsafe { libc::syscall(libc::SYS_openat, c_long::from(libc::AT_FDCWD), path, flags) };
    if file < 0 {
        return false;
    }
    let (mut buffer, mut lines) = ([0; 1024], Lines::new());
    let complete = loop {
        // SAFETY: the buffer is writable for the length given.
        let count = unsafe { libc::syscall(libc::SYS_read, file, &raw mut buffer, buffer.len()) };
        match buffer.get(..count as usize) {
            Some([]) => break true,
            Some(bytes) => lines.feed(bytes, &mut visit),
            None if errno::get() == libc::EINTR => {}
            None => break false,
        }
    };
    // SAFETY: the descriptor was opened above.
    unsafe { libc::syscall(libc::SYS_close, file) };
    complete
}

/// Cuts a stream into lines, and keeps of each just enough to reach the start of its path.
struct Lines {
    head: [u8; 128],
    length: usize,
}

impl Lines {
    fn new() -> Self {
        Self {
            head: [0; 128],
            length: 0,
        }
    }

    fn feed(&mut self, bytes: &[u8], visit: &mut impl FnMut(Mapping)) {
        for &byte in bytes {
            if byte == b'\n' {
                let line = self.head.get(..core::mem::take(&mut self.length));
                line.and_then(parse).map(&mut *visit);
            } else if let Some(place) = self.head.get_mut(self.length) {
                *place = byte;
                self.length += 1;
            }
        }
    }
}

/// `start-end permissions offset device inode path`
fn parse(line: &[u8]) -> Option<Mapping> {
    let number = |digits: &[u8]| usize::from_str_radix(str::from_utf8(digits).ok()?, 16).ok();
    let mut fields = line.split(|&byte| byte == b' ').filter(|f| !f.is_empty());
    let mut bounds = fields.next()?.split(|&byte| byte == b'-');
    Some(Mapping {
        range: number(bounds.next()?)?..number(bounds.next()?)?,
        protection: (fields.next()?.iter())
            .zip([libc::PROT_READ, libc::PROT_WRITE, libc::PROT_EXEC])
            .fold(
                0,
                |all, (&letter, bit)| if letter == b'-' { all } else { all | bit },
            ),
        offset: number(fields.next()?)?,
        is_segment: fields.nth(2).is_some_and(|path| path.starts_with(b"/SYSV")),
    })
}

#[cfg(test)]
mod tests {
    use std::vec::Vec;

    use super::*;

    #[test]
    fn lines_survive_any_cut_and_any_path() {
        let text = std::format!(
            "1000-3000 r--p 00000000 fe:00 12   /{}\n\
             7f0000-7f2000 rw-s 00001000 00:01 3      /SYSV00000000 (deleted)\n\
             a000-b000 rw-p 00000000 00:00 0 \n",
            "long name ".repeat(40)
        );
        let expected = [
            (0x1000..0x3000, 0, false),
            (0x7f0000..0x7f2000, 0x1000, true),
            (0xa000..0xb000, 0, false),
        ];
        for cut in 1..text.len() {
            let (mut lines, mut found) = (Lines::new(), Vec::new());
            for bytes in text.as_bytes().chunks(cut) {
                lines.feed(bytes, &mut |m| {
                    found.push((m.range, m.offset, m.is_segment))
                });
            }
            assert_eq!(found, expected);
        }
    }
}
