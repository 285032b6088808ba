//! Finds the very file that a module was loaded from.
//!
//! Names from another build would be wrong, so a file counts only if its build id matches. Since
//! the usual next step after a report is to rebuild, the cache keeps the latest builds seen.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::Result;
use tempfile::Builder;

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
    // In a file that has no build id, blazesym takes the note of a SystemTap probe for one.
    let is_same = |found: Vec<u8>| build_id.is_empty() || found == *build_id;
    let matches = |file: &Path| build_id_of(file).is_some_and(is_same);
    if matches(path) {
        keep(path);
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
    match kept.into_iter().chain(debug).find(|file| matches(file)) {
        Some(file) => Ok(Some(file)),
        None => Err(format!(
            "{} {fault}, so its functions have no names. Put the recorded build there, or record again.",
            path.display()
        )),
    }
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
    let id = path
        .is_file()
        .then(|| blazesym::helper::read_elf_build_id(&path).ok())??;
    Some(id.unwrap_or_default().into_owned())
}

pub fn hexadecimal(bytes: &[u8]) -> String {
    bytes.iter().map(|byte| format!("{byte:02x}")).collect()
}
