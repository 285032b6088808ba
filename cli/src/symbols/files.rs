//! Finds the very file that a module was loaded from.
//!
//! Names from another build would be wrong, so a file counts only if its build id matches. Since
//! the usual next step after a report is to rebuild, the cache keeps the latest builds seen.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::time::{Duration, UNIX_EPOCH};

use anyhow::Result;
use object::read::elf::NativeElfFile;
use object::{Object, ReadCache};
use tempfile::Builder;

use super::libraries;
use crate::cache;
use crate::reader::ModuleFile;

const KEPT_BUILDS: usize = 32;
/// A file on another file system is copied, unless that would take long.
const LARGEST_COPY: u64 = 128 << 20;
/// Packages put files here; they are rarely replaced.
const SYSTEM_FOLDERS: [&str; 5] = ["/usr", "/lib", "/lib64", "/bin", "/sbin"];

/// The file, nothing for code that has none, or a note on why it is not there.
pub fn find(module: &ModuleFile) -> Result<Option<PathBuf>, String> {
    let ModuleFile { path, build_id } = module;
    if !path.is_absolute() || path.ends_with("linux-vdso.so.1") {
        return Ok(None);
    }
    let matches = |file: &Path| is_build_of(file, module);
    if matches(path) {
        return Ok(Some(path.clone()));
    }
    let name = hexadecimal(build_id);
    let kept = store().ok().map(|store| store.join(&name).join("file"));
    let debug = name.split_at_checked(2).map(|(folder, rest)| {
        PathBuf::from(format!("/usr/lib/debug/.build-id/{folder}/{rest}.debug"))
    });
    let fault = if path.exists() {
        "has changed since the recording"
    } else {
        "is missing"
    };
    match [kept, libraries::path_of(module), debug]
        .into_iter()
        .flatten()
        .find(|file| matches(file))
    {
        Some(file) => Ok(Some(file)),
        None => Err(format!(
            "{} {fault}, so its functions have no names. Put the recorded build there, or record again.",
            path.display()
        )),
    }
}

/// A note if `file` may not be the build of `module` that ran until `unix_end`.
pub fn doubt(module: &ModuleFile, file: &Path, unix_end: Option<u64>) -> Option<String> {
    // The recorder may copy a library after the last event has been timed.
    let end = UNIX_EPOCH + Duration::from_nanos(unix_end?) + Duration::from_secs(2);
    (module.build_id.is_empty() && file.metadata().ok()?.modified().ok()? > end).then(|| {
        format!(
            "{} has no build id and is newer than the recording, so its names may be wrong. Link it with -Wl,--build-id.",
            module.path.display()
        )
    })
}

/// Whether `file` is an ELF file with the module's build id, if that has one.
pub fn is_build_of(file: &Path, module: &ModuleFile) -> bool {
    build_id_of(file).is_some_and(|id| module.build_id.is_empty() || id == module.build_id)
}

/// Keeps this build of `path` for later reports, if that is possible and likely to be of use.
pub fn keep(path: &Path) {
    let Ok(path) = path.canonicalize() else {
        return;
    };
    if !SYSTEM_FOLDERS.iter().any(|folder| path.starts_with(folder))
        && let Some(build_id) = build_id_of(&path).filter(|id| !id.is_empty())
    {
        // Without the copy a later report says that the file has changed, so nothing is hidden.
        let _ = add_to_store(&path, &build_id);
    }
}

fn add_to_store(path: &Path, build_id: &[u8]) -> Result<()> {
    let store = store()?;
    let folder = store.join(hexadecimal(build_id));
    if build_id_of(&folder.join("file")).is_some_and(|kept| kept == build_id) {
        return Ok(());
    }
    let fresh = Builder::new().tempdir_in(&store)?;
    if fs::hard_link(path, fresh.path().join("file")).is_err() {
        anyhow::ensure!(path.metadata()?.len() <= LARGEST_COPY, "too large to copy");
        fs::copy(path, fresh.path().join("file"))?;
    }
    let _ = fs::remove_dir_all(&folder);
    fs::rename(fresh.path(), &folder)?;

    let dated = |entry: fs::DirEntry| Some((entry.metadata().ok()?.modified().ok()?, entry.path()));
    let mut builds: Vec<_> = fs::read_dir(&store)?.flatten().filter_map(dated).collect();
    builds.sort();
    for (_, old) in builds.iter().rev().skip(KEPT_BUILDS) {
        fs::remove_dir_all(old)?;
    }
    Ok(())
}

fn store() -> Result<PathBuf> {
    cache::folder("builds")
}

/// An ELF file's build id, which is empty if it has none.
fn build_id_of(path: &Path) -> Option<Vec<u8>> {
    // A trace can name anything, and opening a pipe would block.
    let file = ReadCache::new(path.is_file().then(|| File::open(path).ok())??);
    // blazesym's reader would take the note of a SystemTap probe for one, as in rustc's libraries.
    let id = NativeElfFile::parse(&file).ok()?.build_id().ok()?;
    Some(id.unwrap_or_default().to_vec())
}

pub fn hexadecimal(bytes: &[u8]) -> String {
    bytes.iter().map(|byte| format!("{byte:02x}")).collect()
}
