//! The pages that each phase used of each named buffer, for the heat maps.
//!
//! A run is its first page, its end, and how many of its pages were used. That is all of them,
//! unless there were so many runs that neighbours had to be merged.

use std::cmp::Reverse;
use std::ops::Range;

use serde_json::{Value, json};

use crate::analysis::buffers::{Buffer, Buffers};
use crate::reader::Process;

/// How many buffers the page shows, the largest first, and how many runs they share.
const MOST_BUFFERS: usize = 64;
const MOST_RUNS: usize = 200_000;

/// The limit on runs is shared among this many `processes`.
pub fn to_json(process: &Process, processes: usize) -> Value {
    let all = Buffers::of(process);
    let mut shown: Vec<_> = all.buffers.iter().collect();
    shown.sort_by_key(|buffer| Reverse(buffer.size));
    shown.truncate(MOST_BUFFERS);
    shown.sort_by_key(|buffer| buffer.time.start);

    let lists: usize = shown.iter().map(|buffer| 2 * buffer.uses.len()).sum();
    let limit = (MOST_RUNS / processes / lists.max(1)).max(16);
    let buffers = shown.iter().map(|buffer| {
        let uses = buffer.uses.iter().map(|(phase, used)| {
            let [written, read] =
                [&used.written, &used.read].map(|runs| merged(runs, buffer, limit));
            json!({"phase": phase, "written": written, "read": read})
        });
        json!({
            "name": buffer.name,
            "address": format!("{:#x}", buffer.address),
            "size": buffer.size,
            "pages": buffer.pages,
            "ownPages": [buffer.own_pages.start, buffer.own_pages.end],
            "firstPhase": buffer.phases.start(),
            "lastPhase": buffer.phases.end(),
            "tracks": {"written": buffer.tracks_writes, "read": buffer.tracks_reads},
            "incomplete": buffer.incomplete,
            "uses": uses.collect::<Value>(),
        })
    });
    let phases = (all.phases.iter())
        .map(|phase| json!({"name": phase.name, "start": phase.time.start - process.start}));
    json!({
        "phases": phases.collect::<Value>(),
        "list": buffers.collect::<Value>(),
        "leftOut": all.buffers.len() - shown.len(),
    })
}

/// Leaves out the shared pages. If there are more than `limit` runs, merges those that lie in the
/// same of `limit` equal cells.
fn merged(runs: &[Range<u64>], buffer: &Buffer, limit: usize) -> Vec<[u64; 3]> {
    let cell = match runs.len() > limit {
        true => buffer.pages.div_ceil(limit as u64),
        false => 1,
    };
    let mut merged = Vec::<[u64; 3]>::new();
    let own = &buffer.own_pages;
    let runs = runs
        .iter()
        .map(|run| run.start.max(own.start)..run.end.min(own.end));
    for run in runs.filter(|run| !run.is_empty()) {
        let length = run.end - run.start;
        match merged.last_mut() {
            Some([start, end, used]) if *start / cell == (run.end - 1) / cell => {
                (*end, *used) = (run.end, *used + length);
            }
            _ => merged.push([run.start, run.end, length]),
        }
    }
    merged
}
