//! The table of a run's processes, and a view of each of the largest.

use std::cmp::Reverse;

use anyhow::Result;
use rustc_hash::FxHashMap;
use serde_json::{Value, json};

use super::budget::Budget;
use super::history::History;
use super::names::Names;
use super::view::View;
use super::{buffers, stacks, summary};
use crate::reader::Process;
use crate::report::run::Run;
use crate::units::whole;

const MOST_ROWS: usize = 1000;
const MOST_VIEWS: usize = 64;
/// In characters. A linker's command can be very long.
const LONGEST_COMMAND: usize = 400;
const LONGEST_TITLE: usize = 80;

pub fn table_and_views(run: &mut Run, names: &mut Names<'_>) -> Result<(Value, Vec<Value>)> {
    let mut largest: Vec<_> = (0..run.processes.len()).collect();
    largest.sort_by_key(|&index| Reverse(whole(run.processes[index].peak)));
    let mut views = views(run, &largest, names)?;

    let row = |&index: &usize| {
        let (process, totals) = (&run.trace.processes[index], &run.processes[index]);
        json!({
            "id": process.header.process,
            "command": command(process, LONGEST_COMMAND),
            "file": process.path.to_string_lossy(),
            "view": views.get(&index).map(|view| &view["id"]),
            "start": process.start,
            "end": process.end,
            "peak": whole(totals.peak),
            "peakResident": process.facts.peak_resident,
            "leaked": whole(totals.leaked.bytes),
            "calls": whole(totals.allocated.blocks),
        })
    };
    let list: Value = largest.iter().take(MOST_ROWS).map(row).collect();
    let table = json!({"list": list, "leftOut": largest.len().saturating_sub(MOST_ROWS)});
    let in_order_of_start = (0..largest.len()).filter_map(|index| views.remove(&index));
    Ok((table, in_order_of_start.collect()))
}

/// The packed views, by the index of their process. Together they hold as much as one of a run.
fn views(
    run: &mut Run,
    largest: &[usize],
    names: &mut Names<'_>,
) -> Result<FxHashMap<usize, Value>> {
    // Named buffers are shown nowhere but in the view of their process.
    let has_buffers = |index: &usize| !run.trace.processes[*index].facts.marks.is_empty();
    let mut chosen = largest.to_vec();
    chosen.sort_by_key(|index| !has_buffers(index));
    chosen.truncate(MOST_VIEWS);
    let with_buffers = chosen.iter().filter(|index| has_buffers(index)).count();

    // The short traces come first, and leave what they do not need to the long ones.
    chosen.sort_by_key(|&index| run.trace.processes[index].header.file_length);
    let (mut budget, mut views) = (Budget::FULL, FxHashMap::default());
    for &index in &chosen {
        let history = History::of(run, Some(index))?;
        let heap = stacks::of_process(&history.heap, &run.heap);
        let device = stacks::of_process(&history.device, &run.device);
        let summary = summary::of_process(run, index, &history, [&heap, &device]);
        let share = budget.divided(chosen.len() - views.len());
        let mut view = View::over_time(history, [&heap, &device], share, names);
        budget.spend(view.used);

        let process = &run.trace.processes[index];
        view.figures["summary"] = summary;
        view.figures["buffers"] = buffers::to_json(process, with_buffers.max(1));
        // A process that calls exec has several traces, so its id alone would not do.
        let id = format!("{}-{index}", process.header.process);
        let title = format!(
            "{} {}",
            process.header.process,
            command(process, LONGEST_TITLE)
        );
        views.insert(index, view.pack(&id, &title)?);
    }
    Ok(views)
}

/// Without the program's folder. A long one loses its middle, since its end tells it from others.
fn command(process: &Process, longest: usize) -> String {
    let arguments = process.facts.command.iter().skip(1);
    let text = arguments.fold(process.program().to_owned(), |text, it| text + " " + it);
    let mut characters: Vec<_> = text.chars().collect();
    if characters.len() > longest {
        characters.splice(longest / 2..=characters.len() - longest / 2, ['…']);
    }
    characters.into_iter().collect()
}
