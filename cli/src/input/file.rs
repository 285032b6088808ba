//! Opens one file of a trace by its path.

use std::fs::File;
use std::path::Path;

use anyhow::{Context, Result, ensure};

use crate::reader::Process;

/// Names the file in any error.
pub fn open(path: &Path) -> Result<Process> {
    let open = || {
        let metadata = path.metadata()?;
        ensure!(
            metadata.is_file(),
            "not a regular file. Name a trace on disk"
        );
        ensure!(
            metadata.len() > 0,
            "the file is empty. Make a trace with `tapmalloc record`"
        );
        Process::open(path, File::open(path)?)
    };
    open().with_context(|| path.display().to_string())
}

/// The folder that holds `path`.
pub fn folder_of(path: &Path) -> &Path {
    path.parent()
        .filter(|parent| !parent.as_os_str().is_empty())
        .unwrap_or(Path::new("."))
}
