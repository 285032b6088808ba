//! The user's private cache folder.
//!
//! Programs load code from it, so nobody else may be able to write there.

#![allow(unsafe_code)]

use std::ffi::CString;
use std::fs::DirBuilder;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{DirBuilderExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::{env, mem};

use anyhow::{Result, bail, ensure};

/// Makes sure of a folder called `name` in the cache.
pub fn folder(name: &str) -> Result<PathBuf> {
    // SAFETY: the call has no arguments and cannot fail.
    let user = unsafe { libc::geteuid() };
    let variable = |name| {
        env::var_os(name)
            .map(PathBuf::from)
            .filter(|path| path.is_absolute())
    };
    let candidates = [
        variable("XDG_CACHE_HOME").map(|cache| cache.join("tapmalloc")),
        variable("HOME").map(|home| home.join(".cache/tapmalloc")),
        Some(env::temp_dir().join(format!("tapmalloc-{user}"))),
    ];
    let mut faults = String::new();
    for cache in candidates.into_iter().flatten() {
        match prepare(&cache, user).and_then(|()| prepare(&cache.join(name), user)) {
            Ok(()) => return Ok(cache.join(name)),
            Err(fault) => faults += &format!("{}: {fault}; ", cache.display()),
        }
    }
    bail!("there is no usable cache folder ({faults}set XDG_CACHE_HOME to a folder of your own)")
}

fn prepare(folder: &Path, user: libc::uid_t) -> Result<()> {
    let bytes = folder.as_os_str().as_bytes();
    ensure!(
        folder.is_absolute() && !bytes.iter().any(|byte| b" :$".contains(byte)),
        "LD_PRELOAD cannot hold this path"
    );
    // Under `sudo`, HOME may be another user's, who could not remove what we left there.
    let parent = folder.ancestors().find_map(|folder| folder.metadata().ok());
    ensure!(
        parent.is_some_and(|parent| [0, user].contains(&parent.uid())),
        "it is another user's"
    );
    DirBuilder::new()
        .recursive(true)
        .mode(0o700)
        .create(folder)?;
    for metadata in [folder.symlink_metadata()?, folder.metadata()?] {
        ensure!(metadata.uid() == user, "it is another user's");
        ensure!(
            metadata.is_symlink() || metadata.mode() & 0o022 == 0,
            "others can write to it"
        );
    }
    let path = CString::new(bytes)?;
    // SAFETY: zeros are a valid `statvfs`, and both pointers outlive the call.
    let flags = unsafe {
        let mut system: libc::statvfs = mem::zeroed();
        libc::statvfs(path.as_ptr(), &mut system);
        system.f_flag
    };
    ensure!(flags & libc::ST_NOEXEC == 0, "it is mounted noexec");
    Ok(())
}
