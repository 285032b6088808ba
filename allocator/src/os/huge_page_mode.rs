//! The system's mode for transparent huge pages.

use super::process;
use super::raw::{self, pointer};

/// False if memory surely gets huge pages only where it asks for them.
pub(crate) fn may_be_always() -> bool {
    // With other threads about, a descriptor of ours could take a number that they count on.
    if !process::is_single_threaded() {
        return true;
    }
    let path = c"/sys/kernel/mm/transparent_hugepage/enabled".as_ptr();
    let (flags, mut text) = (libc::O_RDONLY | libc::O_CLOEXEC, [0_u8; 8]);
    // SAFETY: the path is a C string, the buffer has that length, and the descriptor is our own.
    unsafe {
        let open = [libc::AT_FDCWD as usize, pointer(path), flags as usize];
        if let Ok(file) = raw::call(libc::SYS_openat, open) {
            _ = raw::call(libc::SYS_read, [file, pointer(&raw mut text), text.len()]);
            _ = raw::call(libc::SYS_close, [file]);
        }
    }
    // The modes are listed with `always` first, and the one in force is in brackets.
    !text.starts_with(b"always")
}
