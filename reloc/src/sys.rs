//! System calls. They bypass libc, whose wrappers may be the very functions being hooked, and so
//! they leave `errno` alone.
#![allow(unsafe_code)]

use core::ops::Range;

use crate::{Error, arch};

pub fn page_size() -> usize {
    // SAFETY: the call reads a table that the loader filled at start.
    unsafe { libc::getauxval(libc::AT_PAGESZ) as usize }
}

/// The whole pages that hold `range`.
pub fn pages_of(range: Range<usize>) -> Range<usize> {
    let mask = page_size() - 1;
    range.start & !mask..(range.end + mask) & !mask
}

/// # Safety
/// `protection` allows every access that anyone makes to `pages` from now on.
pub unsafe fn protect(pages: &Range<usize>, protection: i32) -> Result<(), Error> {
    let arguments = [pages.start, pages.len(), protection as usize, 0, 0, 0];
    // SAFETY: the new protection allows every access that is made to the pages.
    match unsafe { arch::system_call(libc::SYS_mprotect, arguments) } {
        0 => Ok(()),
        error => Err(Error::Protection {
            address: pages.start,
            errno: -error as i32,
        }),
    }
}

/// Maps a writable page at `wish`, or anywhere if that is zero or the kernel is older than 4.17.
pub fn map_page(wish: usize) -> Option<Range<usize>> {
    let size = page_size();
    let exact = if wish == 0 {
        0
    } else {
        libc::MAP_FIXED_NOREPLACE
    };
    let flags = (libc::MAP_PRIVATE | libc::MAP_ANONYMOUS | exact) as usize;
    let access = (libc::PROT_READ | libc::PROT_WRITE) as usize;
    let arguments = [wish & !(size - 1), size, access, flags, usize::MAX, 0];
    // A privileged process could have the lowest pages, where null pointers must fault.
    if (1..1 << 17).contains(&wish) {
        return None;
    }
    // SAFETY: no mapping is replaced.
    let start = usize::try_from(unsafe { arch::system_call(libc::SYS_mmap, arguments) }).ok()?;
    Some(start..start + size)
}

/// # Safety
/// Nothing uses `pages` any more.
pub unsafe fn unmap(pages: &Range<usize>) {
    // SAFETY: nothing uses the pages.
    unsafe { arch::system_call(libc::SYS_munmap, [pages.start, pages.len(), 0, 0, 0, 0]) };
}

/// Whether `address` can be written now, or `None` if the kernel will not say.
///
/// The kernel adds zero to the word atomically, and answers `EFAULT` where a store would fault.
pub fn is_writable(address: usize) -> Option<bool> {
    let no_waiters = 0u32;
    let add_zero = libc::FUTEX_OP(libc::FUTEX_OP_ADD, 0, libc::FUTEX_OP_CMP_EQ, 0);
    let arguments = [
        &raw const no_waiters as usize,
        (libc::FUTEX_WAKE_OP | libc::FUTEX_PRIVATE_FLAG) as usize,
        0,
        0,
        address & !3,
        add_zero as usize,
    ];
    // SAFETY: no byte changes, and futex users must bear a spurious wake-up.
    match unsafe { arch::system_call(libc::SYS_futex, arguments) } {
        0.. => Some(true),
        error if error == -libc::EFAULT as isize => Some(false),
        _ => None,
    }
}

pub fn sleep_a_millisecond() {
    let time = libc::timespec {
        tv_sec: 0,
        tv_nsec: 1_000_000,
    };
    let arguments = [&raw const time as usize, 0, 0, 0, 0, 0];
    // SAFETY: the kernel only reads `time`.
    unsafe { arch::system_call(libc::SYS_nanosleep, arguments) };
}

pub fn yield_now() {
    // SAFETY: the call touches no memory.
    unsafe { arch::system_call(libc::SYS_sched_yield, [0; 6]) };
}

#[cfg(target_env = "musl")]
pub fn thread_id() -> u32 {
    // SAFETY: the call touches no memory.
    unsafe { arch::system_call(libc::SYS_gettid, [0; 6]) as u32 }
}

/// False only if the kernel says that this process has no thread with that id.
#[cfg(target_env = "musl")]
pub fn is_our_thread(id: u32) -> bool {
    // SAFETY: the calls touch no memory, and signal 0 is not sent.
    unsafe {
        let process = arch::system_call(libc::SYS_getpid, [0; 6]) as usize;
        let answer = arch::system_call(libc::SYS_tgkill, [process, id as usize, 0, 0, 0, 0]);
        answer != -libc::ESRCH as isize
    }
}
