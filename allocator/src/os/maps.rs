//! The process's mappings, from `/proc`.
//!
//! The whole list is read before any is visited, so no visitor runs while the file is open.

use core::ffi::c_int;
use core::mem::MaybeUninit;
use core::ops::Range;
use core::slice;

use super::isolated;
use super::raw::{self, pointer};

/// How the path of a System V segment starts.
const SEGMENT: &[u8] = b"/SYSV";

/// One line of `/proc/self/maps`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Mapping {
    pub(crate) range: Range<usize>,
    /// Its `PROT_` bits.
    pub(crate) protection: i32,
    /// Whether writes to it are this process's alone.
    #[cfg_attr(not(feature = "record"), allow(dead_code))]
    pub(crate) is_private: bool,
    pub(crate) offset: usize,
    /// Whether it is part of a System V segment.
    pub(crate) is_segment: bool,
    #[cfg_attr(not(feature = "record"), allow(dead_code))]
    pub(crate) backing: Backing,
}

/// What a mapping's pages are.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Backing {
    /// Anonymous memory, private or shared.
    Memory,
    /// The stack of the first thread.
    MainStack,
    File,
    /// A device's, or the kernel's own, as for the vDSO.
    Device,
}

impl Backing {
    fn of(path: &[u8]) -> Self {
        let is_under = |starts: &[&[u8]]| starts.iter().any(|start| path.starts_with(start));
        match path {
            b"[stack]" => Self::MainStack,
            b"" | b"/dev/zero" => Self::Memory,
            _ if is_under(&[b"/dev/shm/", b"/dev/hugepages/"]) => Self::File,
            _ if is_under(&[b"/dev/", b"/sys/", b"anon_inode:", b"[v"]) => Self::Device,
            [b'[', ..] => Self::Memory,
            _ => Self::File,
        }
    }
}

/// Visits each mapping in order of address. False if the list could not be read.
pub(crate) fn each_mapping(visit: &mut dyn FnMut(Mapping)) -> bool {
    let mut capacity = 2048;
    loop {
        // A shared mapping merges with no neighbour, so it can be told from the program's.
        let length = capacity * size_of::<Mapping>();
        let Ok(start) = raw::map(length, libc::MAP_SHARED | libc::MAP_ANONYMOUS, -1, 0) else {
            return false;
        };
        let own = start.addr().get();
        // SAFETY: the mapping is new, and has room for that many.
        let list: &mut [MaybeUninit<Mapping>] =
            unsafe { slice::from_raw_parts_mut(start.cast().as_ptr(), capacity) };
        let count = isolated::run(None, |_| read_into(list));
        let complete = count.ok().and_then(|count| list.get(..count));
        for mapping in complete.unwrap_or_default() {
            // SAFETY: `read_into` has filled as many as it counted.
            let mapping = unsafe { mapping.assume_init_read() };
            if mapping.range.start != own {
                visit(mapping);
            }
        }
        // SAFETY: `list` is not used again.
        unsafe { raw::unmap(own, length) };
        match count {
            Ok(count) if count > capacity => capacity = 2 * count.next_power_of_two(),
            _ => return count.is_ok(),
        }
    }
}

/// Whether `range` is known to be exactly one mapping, of a System V segment. It opens no descriptor.
pub(crate) fn is_one_segment(Range { start, end }: Range<usize>) -> bool {
    const FOLDER: &[u8] = b"/proc/self/map_files/";
    let hexadecimal = |number: usize| {
        let places = (0..=number.checked_ilog2().unwrap_or(0) / 4).rev();
        places.map(move |place| b"0123456789abcdef"[number >> (4 * place) & 15])
    };
    let name = hexadecimal(start).chain([b'-']).chain(hexadecimal(end));
    let (mut path, mut target) = ([0_u8; 64], [0_u8; SEGMENT.len()]);
    (path.iter_mut().zip(FOLDER.iter().copied().chain(name))).for_each(|(to, from)| *to = from);
    let (here, room) = (libc::AT_FDCWD as usize, pointer(&raw mut target));
    // SAFETY: the path is shorter than its array and so ends in a zero, and `target` has that room.
    _ = unsafe {
        raw::call(
            libc::SYS_readlinkat,
            [here, pointer(&path), room, SEGMENT.len()],
        )
    };
    target == SEGMENT
}

/// Returns the number of mappings, of which as many as fit are in `list`.
fn read_into(list: &mut [MaybeUninit<Mapping>]) -> Result<usize, c_int> {
    // `/proc/self` lists nothing once the first thread has exited.
    let (here, path) = (libc::AT_FDCWD as usize, pointer(c"/proc/thread-self/maps"));
    let flags = (libc::O_RDONLY | libc::O_CLOEXEC) as usize;
    // SAFETY: the path is a C string.
    let file = unsafe { raw::call(libc::SYS_openat, [here, path, flags]) }?;
    let (mut buffer, mut lines, mut count) = ([0; 1024], Lines::new(), 0);
    let result = loop {
        let arguments = [file, pointer(&raw mut buffer), buffer.len()];
        // SAFETY: the buffer is writable for the length given.
        match unsafe { raw::call(libc::SYS_read, arguments) } {
            Ok(0) => break Ok(count),
            Ok(length) => lines.feed(buffer.get(..length).unwrap_or_default(), &mut |mapping| {
                list.get_mut(count).map(|place| place.write(mapping));
                count += 1;
            }),
            Err(libc::EINTR) => {}
            Err(error) => break Err(error),
        }
    };
    // SAFETY: the call takes no pointer.
    _ = unsafe { raw::call(libc::SYS_close, [file]) };
    result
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
    let permissions = fields.next()?;
    let (offset, path) = (number(fields.next()?)?, fields.nth(2).unwrap_or_default());
    Some(Mapping {
        range: number(bounds.next()?)?..number(bounds.next()?)?,
        protection: (permissions.iter())
            .zip([libc::PROT_READ, libc::PROT_WRITE, libc::PROT_EXEC])
            .fold(
                0,
                |all, (&letter, bit)| if letter == b'-' { all } else { all | bit },
            ),
        is_private: permissions.ends_with(b"p"),
        offset,
        // gVisor leaves out the slash.
        is_segment: path.starts_with(SEGMENT) || path.starts_with(b"SYSV"),
        backing: Backing::of(path),
    })
}

#[cfg(test)]
mod tests {
    use std::vec::Vec;

    use super::*;

    #[test]
    fn a_long_list_is_visited_whole_and_with_no_descriptor_open() {
        const PAGES: usize = 5000;
        let page = crate::os::memory::page_size();
        let flags = libc::MAP_PRIVATE | libc::MAP_ANONYMOUS;
        let start = raw::map(PAGES * page, flags, -1, 0).unwrap();
        let own = start.addr().get()..start.addr().get() + PAGES * page;
        for address in own.clone().step_by(2 * page) {
            // SAFETY: the page is this test's, and is never touched.
            unsafe { raw::call(libc::SYS_mprotect, [address, page]) }.unwrap();
        }
        // SAFETY: the call has no arguments.
        let ours = std::format!("/task/{}/maps", unsafe { libc::syscall(libc::SYS_gettid) });
        let is_list = |entry: std::fs::DirEntry| {
            std::fs::read_link(entry.path()).is_ok_and(|it| it.to_string_lossy().ends_with(&ours))
        };
        let mut closed = 0;
        assert!(each_mapping(&mut |mapping| {
            if mapping.range.end == own.start + 3 * page {
                let open = std::fs::read_dir("/proc/self/fd").unwrap();
                assert!(!open.flatten().any(is_list));
            }
            let is_own = own.contains(&(mapping.range.end - 1));
            closed += usize::from(is_own && mapping.protection == 0);
        }));
        assert_eq!(closed, PAGES / 2);
        // SAFETY: nothing refers to the pages.
        unsafe { raw::unmap(own.start, own.len()) };
    }

    #[test]
    fn lines_survive_any_cut_and_any_path() {
        let text = std::format!(
            "1000-3000 r--p 00000000 fe:00 12   /{}\n\
             7f0000-7f2000 rw-s 00001000 00:01 3      /SYSV00000000 (deleted)\n\
             8000-9000 r--s 00000000 00:07 1      SYSV00000000\n\
             a000-b000 rw-p 00000000 00:00 0 \n",
            "long name ".repeat(40)
        );
        let expected = [
            (0x1000..0x3000, 0, false),
            (0x7f0000..0x7f2000, 0x1000, true),
            (0x8000..0x9000, 0, true),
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
