//! Which process descends from which, as far as the ids in their headers tell.

use std::collections::HashMap;

use tapmalloc_trace::{FileHeader, State};

use super::Process;

/// For each of `headers`, which are in order of their start, the index of its earliest ancestor
/// among them. That is its own if it is a root, as `first` is known to be.
pub fn roots(headers: &[FileHeader], first: Option<usize>) -> Vec<usize> {
    let mut roots: Vec<_> = (0..headers.len()).collect();
    // An id stands for the last process to have had it. One that lacks its first pieces may be older
    // than any.
    let cut = (headers.iter().enumerate().rev()).filter(|(_, header)| header.piece != 0);
    let mut holders: HashMap<_, _> = cut.map(|(index, it)| (it.process, index)).collect();
    let mut parents = vec![None; headers.len()];
    for (index, header) in headers.iter().enumerate() {
        let goes_on = |&earlier: &usize| {
            earlier < index
                && headers[earlier].state != State::Exited
                && (header.piece != 0 || !is_fork(header))
        };
        let earlier_self = holders.insert(header.process, index).filter(goes_on);
        parents[index] = earlier_self.or(holders.get(&header.parent).copied());
    }
    // Each is joined to a root, so ids that go in a circle do no harm.
    for (index, parent) in parents.into_iter().enumerate() {
        if let Some(parent) = parent.filter(|_| first != Some(index)) {
            roots[index] = follow(&mut roots, parent);
        }
    }
    (0..headers.len())
        .map(|index| follow(&mut roots, index))
        .collect()
}

/// The same for `processes`.
pub fn roots_of(processes: &[Process]) -> Vec<usize> {
    roots(&Vec::from_iter(processes.iter().map(|it| it.header)), None)
}

fn follow(roots: &mut [usize], mut index: usize) -> usize {
    while roots[index] != index {
        roots[index] = roots[roots[index]];
        index = roots[index];
    }
    index
}

pub fn is_fork(header: &FileHeader) -> bool {
    header.flags & FileHeader::FORKED != 0
}

/// The process that names a report on `processes`: the root that has a recording's own file name,
/// which is one without its id, or else the earliest root.
pub fn head(processes: &[Process]) -> usize {
    let roots = roots_of(processes);
    let has_id_in_name = |index: &usize| {
        let Process { path, header, .. } = &processes[*index];
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        name.contains(&format!(".{}.", header.process))
    };
    let all = (0..roots.len()).filter(|&index| roots[index] == index);
    all.min_by_key(has_id_in_name).unwrap_or(0)
}
