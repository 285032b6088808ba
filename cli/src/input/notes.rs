//! What a reader of the figures has to know of the files.

use std::cmp::Reverse;

use tapmalloc_trace::{FileHeader, State};

use super::pieces;
use crate::reader::{Process, lineage};
use crate::units;

/// How many other processes' traces the notes name.
const NAMED_RELATIVES: usize = 5;

/// One note for each thing that holds of any of the files.
pub fn on_files(processes: &[Process]) -> Vec<String> {
    let mut notes = Vec::new();
    let mut note = |applies: fn(&Process) -> bool, text: &dyn Fn(&Process) -> String| {
        let mut all = processes.iter().filter(|process| applies(process));
        if let Some(first) = all.next() {
            let others = match all.count() {
                0 => String::new(),
                count => format!(", like {},", units::plural(count as f64, "other trace")),
            };
            notes.push(format!("{}{others} {}", first.path.display(), text(first)));
        }
    };
    note(|it| it.truncated, &|_| {
        "is truncated. The figures cover what is there.".into()
    });
    note(|it| it.has_uncounted, &|_| {
        "holds records that its headers do not count: it is damaged, or was copied while it was written. The figures leave them out.".into()
    });
    note(|it| it.header.piece != 0, &|it| {
        let earlier = units::plural(it.header.piece.into(), "earlier piece");
        let advice = match pieces::has_more(it) {
            true => "--tree adds the pieces that are kept.",
            false => "The piece before it is gone; a greater --keep holds more of a run.",
        };
        format!(
            "is read without {earlier}. Blocks allocated and buffers named before it are left out, so the heap may be larger than shown; peak RSS is the whole run's. {advice}"
        )
    });
    note(|it| it.header.is_continued, &|_| {
        "ends at its size limit. What counts as leaked may be freed in a later piece.".into()
    });
    note(
        |it| it.header.state == State::Stopped && !it.header.is_continued,
        &|_| {
            "ends early: the recording stopped, as on a full disk, while the program went on."
                .into()
        },
    );
    note(|it| it.header.state == State::Recording, &|_| {
        "ends without exit (a signal, _exit or exec, or it still runs). All that was live counts as leaked.".into()
    });
    note(|it| it.unchecked != 0, &|it| {
        let unchecked = units::bytes(it.unchecked as f64);
        format!(
            "has no checksum for the last {unchecked} that the process wrote. Damage there would not show."
        )
    });
    note(|it| it.header.flags & FileHeader::FORKED != 0, &|_| {
        "began at a fork. Blocks from before it are in the parent's trace.".into()
    });
    note(|it| it.header.sample_interval != 0, &|it| {
        let interval = units::bytes(it.header.sample_interval as f64);
        format!("is sampled, once in {interval} on average. The figures are estimates.")
    });
    notes
}

/// Says if `processes`, in order of their start, are not one tree, and if there are `strangers` too.
pub fn on_other_runs(processes: &[Process], strangers: &[Process]) -> Vec<String> {
    let (roots, head) = (lineage::roots_of(processes), lineage::head(processes));
    // A fork whose parent has ended does not know who that was.
    let is_apart =
        |root: usize| root < head || root > head && !lineage::is_fork(&processes[root].header);
    let apart = (processes.iter().zip(roots)).filter(|(_, root)| is_apart(*root));
    let apart: Vec<_> = apart.map(|(process, _)| process).collect();
    let named = |first: &Process, count: usize| match count - 1 {
        0 => format!("{} is", first.path.display()),
        others => {
            let others = units::plural(others as f64, "other trace");
            format!("{} and {others} are", first.path.display())
        }
    };
    let added = apart.first().map(|first| {
        format!(
            "{} of a separate run from {}, or a parent's trace is missing. The figures add them all up.",
            named(first, apart.len()),
            processes[head].path.display()
        )
    });
    let left_out = strangers.first().map(|first| {
        let named = named(first, strangers.len());
        format!("{named} of a later run, and left out.")
    });
    added.into_iter().chain(left_out).collect()
}

/// Names the largest of the traces that the run of `first` left beside it.
pub fn on_relatives(first: &FileHeader, relatives: &[Process]) -> Vec<String> {
    let mut largest: Vec<_> = relatives.iter().collect();
    largest.sort_by_key(|process| Reverse(process.header.file_length));
    let named = largest.iter().take(NAMED_RELATIVES).map(|process| {
        let who = match process.header.process {
            id if id == first.process => "After exec, this process".to_owned(),
            id => format!("Process {id}"),
        };
        let (path, command) = (process.path.display(), process.facts.command.join(" "));
        format!("{who} has its own trace, {path}: {command:.80}")
    });
    let all = (!relatives.is_empty()).then(|| {
        let count = relatives.len() + 1;
        format!("This run left {count} traces. --tree reads them together.")
    });
    named.chain(all).collect()
}
