//! Finds the traces that the other processes of a run wrote beside the first one's.
//!
//! Other runs leave files of the same names. An earlier run's began before the first process. A
//! later run is known if the same parent started it, or else it is taken for part of this one: a
//! process whose parent has no trace may well be.

use std::collections::BTreeSet;
use std::fs;
use std::path::Path;

use tapmalloc_trace::FileHeader;

use super::file::{folder_of, open};
use crate::reader::Process;

#[derive(Default)]
pub struct Relatives {
    /// In order of their start, with their files closed.
    pub processes: Vec<Process>,
    /// What is wrong with each file that has the name of one, and cannot be opened.
    pub unreadable: Vec<String>,
}

impl Relatives {
    /// Those of the trace at `path`, whose earliest piece has the header `first`.
    pub fn of(path: &Path, first: &FileHeader) -> Self {
        let mut found = Self::named_after(path, first);
        found.processes.sort_by_key(|it| it.header.unix_start);
        found.unreadable.sort();
        let mut strangers = BTreeSet::new();
        found.processes.retain(|Process { header, .. }| {
            // Process 1 adopts orphans, so it may be the parent of the first and of a descendant.
            let is_sibling = header.parent == first.parent && first.parent > 1;
            let is_stranger = header.process != first.process
                && (is_sibling
                    || strangers.contains(&header.parent)
                    || strangers.contains(&header.process));
            strangers.extend(is_stranger.then_some(header.process));
            !is_stranger
        });
        found
    }

    /// The files `STEM.PID.tap` and `STEM.PID.N.tap` that began after `first`.
    fn named_after(path: &Path, first: &FileHeader) -> Self {
        let stem = path.file_name().unwrap_or_default().to_string_lossy();
        let stem = stem.strip_suffix(".tap").unwrap_or(&stem);
        let id_in = |name: &str| {
            let numbers = name.strip_prefix(stem)?.strip_prefix('.')?;
            let numbers = numbers.strip_suffix(".tap")?;
            let (id, attempt) = numbers.split_once('.').unwrap_or((numbers, "1"));
            attempt.parse::<u32>().and(id.parse::<u32>()).ok()
        };
        let mut found = Self::default();
        let entries = fs::read_dir(folder_of(path)).into_iter().flatten();
        for name in entries.flatten().map(|entry| entry.file_name()) {
            let Some(id) = name.to_str().and_then(id_in) else {
                continue;
            };
            match open(&path.with_file_name(name)) {
                Ok(mut process) => {
                    process.close();
                    let header = process.header;
                    // A child may have begun in a piece that is gone.
                    let is_older_child = first.piece != 0 && header.parent == first.process;
                    if header.process == id
                        && (header.unix_start > first.unix_start || is_older_child)
                    {
                        found.processes.push(process);
                    }
                }
                Err(fault) => found.unreadable.push(format!("{fault:#}")),
            }
        }
        found
    }
}
