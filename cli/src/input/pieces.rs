//! Finds and joins the pieces of a trace that has a size limit.

use std::collections::BTreeMap;
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use super::file::{folder_of, open};
use crate::reader::Process;

/// The traces that have the name of a finished piece of `trace`, with their files closed.
pub fn beside(trace: &Path) -> Vec<Process> {
    let name = trace.file_name().unwrap_or_default().as_bytes();
    let prefix = [name.strip_suffix(b".tap").unwrap_or(name), b".piece-"].concat();
    let piece = |entry: fs::DirEntry| {
        let name = entry.file_name();
        let number = name
            .as_bytes()
            .strip_prefix(&*prefix)?
            .strip_suffix(b".tap")?;
        str::from_utf8(number).ok()?.parse::<u32>().ok()?;
        let mut piece = open(&trace.with_file_name(name)).ok()?;
        piece.close();
        Some(piece)
    };
    let entries = fs::read_dir(folder_of(trace)).into_iter().flatten();
    entries.flatten().filter_map(piece).collect()
}

/// `app.tap` for `app.piece-3.tap`. Any other path is its own.
pub(super) fn trace_of(piece: &Path) -> PathBuf {
    let stem = piece.with_extension("");
    match stem
        .extension()
        .is_some_and(|it| it.as_bytes().starts_with(b"piece-"))
    {
        true => stem.with_extension("tap"),
        false => piece.into(),
    }
}

/// The pieces that lead up to `latest` without a gap, latest first.
pub fn before(latest: &Process) -> Vec<Process> {
    if latest.header.piece == 0 {
        return Vec::new();
    }
    let (mut candidates, mut chain) = (beside(&trace_of(&latest.path)), Vec::new());
    candidates.sort_by_key(|piece| piece.header.monotonic_start);
    for piece in candidates.into_iter().rev() {
        if piece.is_continued_by(chain.last().unwrap_or(latest)) {
            chain.push(piece);
        }
    }
    chain
}

/// Whether the piece before the first of `process` is still there.
pub fn has_more(process: &Process) -> bool {
    let pieces = beside(&trace_of(&process.path));
    pieces.iter().any(|piece| piece.is_continued_by(process))
}

/// Makes one process of the pieces that follow one another.
pub fn join(mut processes: Vec<Process>) -> Vec<Process> {
    processes.sort_by_key(|process| process.header.monotonic_start);
    let (mut joined, mut latest) = (Vec::<Process>::new(), BTreeMap::<u32, usize>::new());
    for process in processes {
        match latest.get(&process.header.process) {
            Some(&index) if joined[index].is_continued_by(&process) => {
                joined[index].append(process)
            }
            _ => {
                latest.insert(process.header.process, joined.len());
                joined.push(process);
            }
        }
    }
    joined
}
