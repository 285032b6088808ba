//! The folder in which the recorder keeps the libraries that a program might delete.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;

use anyhow::Result;
use tapmalloc_trace::Module;

use crate::cache;
use crate::reader::ModuleFile;

/// Of those that take room. A link to a file that is still in its place takes none.
const KEPT_LIBRARIES: usize = 32;

/// Makes room for a recording, and returns the folder.
pub fn prepare() -> Result<PathBuf> {
    let folder = folder()?;
    let alone = |entry: fs::DirEntry| {
        let metadata = entry.metadata().ok().filter(|it| it.nlink() == 1)?;
        Some(((metadata.ctime(), metadata.ctime_nsec()), entry.path()))
    };
    let mut libraries: Vec<_> = fs::read_dir(&folder)?.flatten().filter_map(alone).collect();
    libraries.sort();
    for (_, old) in libraries.iter().rev().skip(KEPT_LIBRARIES) {
        // Another recording may have removed it.
        let _ = fs::remove_file(old);
    }
    Ok(folder)
}

/// Where the recorder would have kept `module`.
pub(super) fn path_of(module: &ModuleFile) -> Option<PathBuf> {
    let mut recorded = Module::default();
    recorded.path = module.path.as_os_str().as_encoded_bytes();
    recorded.build_id = &module.build_id;
    Some(folder().ok()?.join(format!("{:016x}", recorded.key())))
}

fn folder() -> Result<PathBuf> {
    cache::folder("libraries")
}
