//! Changes to the names of files, through [`raw`] calls.

use core::ffi::CStr;

use linux_raw_sys::general::{__NR_renameat, RENAME_EXCHANGE};

use super::file::{Failure, File};
use super::raw::{self, pointer};

const HERE: usize = libc::AT_FDCWD as usize;

/// Creates a file, unless its name is taken. Call it within [`isolated::run`](super::isolated::run).
pub(crate) fn create(path: &CStr) -> Result<File, Failure> {
    File::open(path, libc::O_RDWR | libc::O_CREAT | libc::O_EXCL)
}

pub(crate) fn remove(path: &CStr) {
    // SAFETY: the path is a C string.
    _ = unsafe { raw::call(libc::SYS_unlinkat, [HERE, pointer(path)]) };
}

/// Gives the file that `path` leads to the further name `new`.
pub(crate) fn link(path: &CStr, new: &CStr) -> Result<(), Failure> {
    let follow = libc::AT_SYMLINK_FOLLOW as usize;
    let arguments = [HERE, pointer(path), HERE, pointer(new), follow];
    // SAFETY: both paths are C strings.
    unsafe { raw::call(libc::SYS_linkat, arguments) }
        .map(drop)
        .map_err(Failure)
}

/// Replaces any file at `to`.
pub(crate) fn rename(from: &CStr, to: &CStr) -> Result<(), Failure> {
    let arguments = [HERE, pointer(from), HERE, pointer(to)];
    // SAFETY: both paths are C strings.
    unsafe { raw::call(__NR_renameat.into(), arguments) }
        .map(drop)
        .map_err(Failure)
}

/// Gives each of two files the other's name. Where the file system cannot do that in one step, as NFS
/// cannot, the name `spare` is [created](create) and used, and `first` leads nowhere for a moment.
pub(crate) fn exchange(first: &CStr, second: &CStr, spare: &CStr) -> Result<(), Failure> {
    let both = RENAME_EXCHANGE as usize;
    let arguments = [HERE, pointer(first), HERE, pointer(second), both];
    // SAFETY: both paths are C strings.
    if unsafe { raw::call(libc::SYS_renameat2, arguments) }.is_ok() {
        return Ok(());
    }
    create(spare)?.close();
    rename(first, spare).inspect_err(|_| remove(spare))?;
    rename(second, first).inspect_err(|_| _ = rename(spare, first))?;
    rename(spare, second)
}
