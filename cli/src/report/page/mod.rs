//! `tapmalloc report --html`: the files of `cli/page/` and a run's figures, as one file.
//!
//! The figures are private to the page, and their size is bounded whatever the trace's length.

mod budget;
mod buffers;
mod document;
mod history;
mod ledger;
mod mappings;
mod names;
mod processes;
mod stacks;
mod summary;
mod tree;
mod view;

use std::path::Path;

use anyhow::Result;
use serde_json::{Value, json};

use self::budget::Budget;
use self::history::History;
use self::names::Names;
use self::view::View;
use super::arguments::Arguments;
use super::run::Run;
use crate::analysis::TimeRange;
use crate::export;
use crate::symbols::Symbols;

/// The runs are whole, and `old` has been matched with `run`.
pub fn write(
    arguments: &Arguments,
    run: &mut Run,
    old: Option<&mut Run>,
    symbols: &Symbols,
    output: &Path,
) -> Result<()> {
    let mut names = Names::new(symbols);
    let (mut views, mut notes) = (Vec::new(), run.notes.clone());
    if let Some(old) = &old {
        let mut change = View::change(run, old, &mut names);
        change.figures["summary"] = summary::of_run(run);
        change.figures["oldSummary"] = summary::of_run(old);
        views.push(change.pack("change", "Change from old to new")?);
        notes.extend(old.notes.iter().cloned());
    }

    let mut whole = of_run(run, &mut names)?;
    let mut of_processes = Vec::new();
    if run.trace.processes.len() > 1 {
        (whole.figures["processes"], of_processes) = processes::table_and_views(run, &mut names)?;
    }
    match old {
        Some(old) => {
            views.push(whole.pack("new", "New run")?);
            views.push(of_run(old, &mut names)?.pack("old", "Old run")?);
        }
        None => views.push(whole.pack("all", "All processes")?),
    }
    views.append(&mut of_processes);

    let figures = json!({
        "notes": notes,
        "choices": first_choices(arguments.range.get()?),
        "views": views,
        "names": names.into_json(),
    });
    export::write_whole(output, |output| Ok(document::write(&figures, output)?))
}

fn of_run(run: &mut Run, names: &mut Names<'_>) -> Result<View> {
    // The call site of a stack is known only once the whole trace is read, hence a second pass.
    let history = History::of(run, None)?;
    let mut view = View::over_time(history, [&run.heap, &run.device], Budget::FULL, names);
    view.figures["summary"] = summary::of_run(run);
    if let [process] = &run.trace.processes[..] {
        view.figures["buffers"] = buffers::to_json(process, 1);
    }
    Ok(view)
}

/// What the page puts in its address if that is empty.
fn first_choices(range: TimeRange) -> Option<Value> {
    let seconds = |time| (time as f64 / 1e9).to_string();
    (range != TimeRange::WHOLE)
        .then(|| json!({"from": seconds(range.from), "to": seconds(range.to)}))
}
