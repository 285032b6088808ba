//! The copy of `libtapmalloc.so` that the command carries, since `cargo install` installs only
//! programs. It goes to a real file, which children that close their descriptors can still load.

use std::env;
use std::ffi::OsString;
use std::fs;
use std::hash::Hasher;
use std::io::Write;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use rustc_hash::FxHasher;
use tempfile::NamedTempFile;

use crate::cache;

const NAME: &str = "libtapmalloc.so";
static CONTENTS: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/libtapmalloc.so"));

/// The library's path, once it is there and whole.
pub fn unpack() -> Result<PathBuf> {
    let mut hasher = FxHasher::default();
    hasher.write(CONTENTS);
    let folder = cache::folder(&format!("library-{:016x}", hasher.finish()))?;
    let path = folder.join(NAME);
    if fs::read(&path).ok().as_deref() != Some(CONTENTS) {
        // By renaming, since other programs may be running from the file or about to load it.
        let write = || -> Result<()> {
            let mut partial = NamedTempFile::new_in(&folder)?;
            partial.write_all(CONTENTS)?;
            Ok(partial.persist(&path).map(drop)?)
        };
        write().with_context(|| format!("cannot write {}", path.display()))?;
    }
    Ok(path)
}

/// `LD_PRELOAD` with `library` first, and in place of any other build of it.
pub fn preload_list(library: &Path) -> OsString {
    let inherited = env::var_os("LD_PRELOAD").unwrap_or_default();
    let entries = inherited.as_bytes().split(|byte| b" :".contains(byte));
    let is_ours = |entry: &[u8]| {
        let name = entry.rsplit(|&byte| byte == b'/').next();
        name.is_some_and(|name| name.starts_with(NAME.as_bytes()))
    };
    let others = entries.filter(|entry| !entry.is_empty() && !is_ours(entry));
    let list: Vec<_> = [library.as_os_str().as_bytes()]
        .into_iter()
        .chain(others)
        .collect();
    OsString::from_vec(list.join(&b':'))
}
