//! How many threads the process has now, which libc does not say once it has had two.

use core::mem;

use super::raw::{self, pointer};

/// The count, if `/proc` has it. It opens no descriptor. A main thread that has exited still counts.
pub(crate) fn count() -> Option<usize> {
    let (here, path) = (libc::AT_FDCWD as usize, pointer(c"/proc/self/task"));
    // SAFETY: the path is a C string, and zeros are a valid `stat`, which the call only writes.
    let links = unsafe {
        let mut facts: libc::stat = mem::zeroed();
        raw::call(libc::SYS_newfstatat, [here, path, pointer(&raw mut facts)]).ok()?;
        facts.st_nlink
    };
    // The folder has two links of its own, and one for each thread.
    (links as usize).checked_sub(2)
}

/// Whether the calling thread is known to be the only one.
pub(crate) fn is_alone() -> bool {
    count() == Some(1)
}

/// Whether the calling thread, which is not the main one, may be the last that is alive.
pub(crate) fn may_be_last() -> bool {
    // This link leads nowhere once the main thread has exited, though that thread still counts.
    let link = [
        libc::AT_FDCWD as usize,
        pointer(c"/proc/self/exe"),
        libc::F_OK as usize,
    ];
    // SAFETY: the path is a C string.
    let has_main = unsafe { raw::call(libc::SYS_faccessat, link) }.is_ok();
    !has_main && count().is_none_or(|count| count <= 2)
}
