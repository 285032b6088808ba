//! Finds the traces that the other processes of a run wrote beside the first one's.
//!
//! Other runs leave files of the same names. A process is surely of this run if its parents lead to
//! the first one. One that began later and whose parent has no trace is taken for part of it too,
//! unless it cannot be: the first one's parent started it, it is the fork of an earlier program, or it
//! is a program and all those that the run started are accounted for.
//! So at worst too much is read, and a note says so.

use std::fs;
use std::path::{Path, PathBuf};

use tapmalloc_trace::FileHeader;

use super::file::{folder_of, open};
use super::pieces;
use crate::reader::Process;
use crate::reader::lineage::{self, is_fork};

/// Each list is in order of their start, with their files closed.
#[derive(Default)]
pub struct Relatives {
    pub descendants: Vec<Process>,
    /// Those that may be of this run, though no trace joins them to it.
    pub orphans: Vec<Process>,
    /// Those of later runs.
    pub strangers: Vec<Process>,
    /// What is wrong with each file that has the name of one, and cannot be opened.
    pub unreadable: Vec<String>,
}

/// The files that surely belong to the trace at `path`: its pieces, its descendants and theirs.
pub fn files_of_run(path: &Path) -> Vec<PathBuf> {
    // A finished piece is not the head of its run.
    let Some(trace) = open(path).ok().filter(|_| pieces::trace_of(path) == path) else {
        return Vec::new();
    };
    let mut all = pieces::before(&trace);
    for process in Relatives::of(path, &all.last().unwrap_or(&trace).header).descendants {
        all.extend(pieces::before(&process));
        all.push(process);
    }
    all.into_iter().map(|process| process.path).collect()
}

/// Whether these processes started nothing that has no trace among them.
fn is_accounted_for<'a>(run: impl Iterator<Item = &'a FileHeader>) -> bool {
    let (mut programs, mut started) = (0, 1);
    for header in run {
        if header.untraced_forks != 0 || header.piece != 0 || header.is_continued {
            return false;
        }
        programs += u64::from(!is_fork(header));
        started += u64::from(header.execs);
    }
    programs == started
}

impl Relatives {
    /// Those of the trace at `path`, whose earliest piece has the header `first`.
    pub fn of(path: &Path, first: &FileHeader) -> Self {
        let (mut all, mut unreadable) = named_after(path);
        all.sort_by_key(|it| it.header.unix_start);
        unreadable.sort();
        let mut headers: Vec<_> = all.iter().map(|it| it.header).collect();
        let place = headers.partition_point(|it| it.unix_start <= first.unix_start);
        headers.insert(place, *first);
        let roots = lineage::roots(&headers, Some(place));

        let is_later = |root: usize| root > place;
        let is_counted = |root: usize| root == place || is_later(root) && is_fork(&headers[root]);
        let run = (headers.iter().zip(&roots)).filter(|(_, root)| is_counted(**root));
        let is_whole = unreadable.is_empty() && is_accounted_for(run.map(|(header, _)| header));
        // The fork of an earlier program may begin its trace at any time.
        let program_start = match is_fork(first) || first.piece != 0 {
            true => first.program_start,
            false => first.monotonic_start,
        };
        let mut found = Self {
            unreadable,
            ..Self::default()
        };
        for (index, process) in all.into_iter().enumerate() {
            let root = roots[index + usize::from(index >= place)];
            // Process 1 adopts orphans, so it may be the parent of the first and of a descendant.
            let is_sibling = headers[root].parent == first.parent && first.parent > 1;
            let is_late_fork = (1..program_start).contains(&headers[root].program_start);
            if root == place {
                found.descendants.push(process);
            } else if is_later(root) && is_late_fork {
                found.strangers.push(process);
            } else if is_later(root) && (is_fork(&headers[root]) || !is_whole && !is_sibling) {
                found.orphans.push(process);
            } else if is_later(root) {
                found.strangers.push(process);
            }
        }
        found
    }

    /// Takes those that are read as part of the run.
    pub fn take_run(&mut self) -> Vec<Process> {
        let mut run: Vec<_> = (self.descendants.drain(..))
            .chain(self.orphans.drain(..))
            .collect();
        run.sort_by_key(|it| it.header.unix_start);
        run
    }
}

/// The traces `STEM.PID.tap` and `STEM.PID.N.tap`, and what is wrong with other files of such names.
fn named_after(path: &Path) -> (Vec<Process>, Vec<String>) {
    let stem = path.file_name().unwrap_or_default().to_string_lossy();
    let stem = stem.strip_suffix(".tap").unwrap_or(&stem);
    let id_in = |name: &str| {
        let numbers = name.strip_prefix(stem)?.strip_prefix('.')?;
        let numbers = numbers.strip_suffix(".tap")?;
        let (id, attempt) = numbers.split_once('.').unwrap_or((numbers, "1"));
        attempt.parse::<u32>().and(id.parse::<u32>()).ok()
    };
    let (mut found, mut unreadable) = (Vec::new(), Vec::new());
    let entries = fs::read_dir(folder_of(path)).into_iter().flatten();
    for name in entries.flatten().map(|entry| entry.file_name()) {
        let Some(id) = name.to_str().and_then(id_in) else {
            continue;
        };
        match open(&path.with_file_name(name)) {
            Ok(mut process) if process.header.process == id => {
                process.close();
                found.push(process);
            }
            Ok(_) => {}
            Err(fault) => unreadable.push(format!("{fault:#}")),
        }
    }
    (found, unreadable)
}
