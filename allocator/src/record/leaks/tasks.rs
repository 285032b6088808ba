//! What `/proc` says of the process's threads. Call it where a descriptor may be opened.

use core::ffi::CStr;
use core::fmt::Write;

use crate::os::file::File;
use crate::os::line::Text;
use crate::os::raw::{self, pointer};

pub(super) fn own_id() -> u32 {
    // SAFETY: the call has no arguments.
    unsafe { raw::call(libc::SYS_gettid, []) }.unwrap_or(0) as u32
}

/// Visits the id of each thread. False if the list cannot be read.
pub(super) fn each(visit: &mut dyn FnMut(u32)) -> bool {
    const LENGTH: usize = 16;
    const NAME: usize = 19;
    let Ok(folder) = File::open(c"/proc/self/task", libc::O_RDONLY | libc::O_DIRECTORY) else {
        return false;
    };
    let mut buffer = [0_u8; 2048];
    let is_read = loop {
        let arguments = [folder.0 as usize, pointer(&raw mut buffer), buffer.len()];
        // SAFETY: the buffer is writable for its length.
        let length = match unsafe { raw::call(libc::SYS_getdents64, arguments) } {
            Ok(length @ 1..) => length,
            end => break end.is_ok(),
        };
        let mut rest = buffer.get(..length).unwrap_or_default();
        while let Some(&[low, high]) = rest.get(LENGTH..LENGTH + 2)
            && let Some((entry, others)) =
                rest.split_at_checked(u16::from_ne_bytes([low, high]).max(1).into())
        {
            let name = entry
                .get(NAME..)
                .and_then(|name| CStr::from_bytes_until_nul(name).ok());
            if let Some(id) = name.and_then(|name| number(name.to_bytes())) {
                visit(id as u32);
            }
            rest = others;
        }
    };
    folder.close();
    is_read
}

/// Whether the ids in `/proc` are ours. They are not if it was mounted for another namespace.
pub(super) fn are_in_our_namespace(process: u32) -> bool {
    let mut name = [0_u8; 16];
    let arguments = [
        libc::AT_FDCWD as usize,
        pointer(c"/proc/self"),
        pointer(&raw mut name),
        name.len(),
    ];
    // SAFETY: the path is a C string, and the buffer has that room.
    let length = unsafe { raw::call(libc::SYS_readlinkat, arguments) };
    name.get(..length.unwrap_or(0)).and_then(number) == Some(process as usize)
}

pub(super) fn number(text: &[u8]) -> Option<usize> {
    let text = str::from_utf8(text).ok()?.trim_ascii();
    match text.strip_prefix("0x") {
        Some(digits) => usize::from_str_radix(digits, 16).ok(),
        None => text.parse().ok(),
    }
}

fn read<'a>(thread: u32, name: &str, buffer: &'a mut [u8]) -> Option<&'a [u8]> {
    let mut path = Text::<64>::ending_in(0);
    write!(path, "/proc/self/task/{thread}/{name}").ok()?;
    let file = File::open(
        CStr::from_bytes_until_nul(path.as_bytes()).ok()?,
        libc::O_RDONLY,
    )
    .ok()?;
    let text = file.read_at(0, buffer);
    file.close();
    Some(text).filter(|text| !text.is_empty())
}

/// Whether the thread may yet run the program's code: it has not ended, and is not one of the kernel's
/// workers, as for io_uring.
pub(super) fn runs_program(thread: u32) -> bool {
    // The flags of a thread that is exiting, and of the two kinds of worker.
    const ABSENT: usize = 0x4 | 0x10 | 0x4000;
    let mut buffer = [0; 256];
    // The name may hold anything, and ends at the last bracket.
    let rest =
        read(thread, "stat", &mut buffer).and_then(|it| it.rsplit(|&byte| byte == b')').next());
    let mut fields = rest.unwrap_or_default().split(|&byte| byte == b' ').skip(1);
    let is_alive = fields
        .next()
        .is_some_and(|state| !matches!(state, b"Z" | b"X"));
    is_alive && fields.nth(5).and_then(number).unwrap_or(0) & ABSENT == 0
}

/// A system call in which a thread sleeps.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(super) struct Call {
    pub(super) number: usize,
    pub(super) arguments: [usize; 6],
    /// The stack pointer and the address of the next instruction. Zeros are no call.
    pub(super) place: [usize; 2],
}

impl Call {
    pub(super) fn of(thread: u32) -> Option<Self> {
        let mut buffer = [0; 256];
        let mut fields = read(thread, "syscall", &mut buffer)?.split(|&byte| byte == b' ');
        let mut call = Self::default();
        let all = [&mut call.number].into_iter().chain(&mut call.arguments);
        for field in all.chain(&mut call.place) {
            *field = number(fields.next()?)?;
        }
        Some(call)
    }
}
