//! The figures in the page: that they stay within bounds, and still add up.

use std::io::Read;
use std::mem;

use base64::prelude::{BASE64_STANDARD, Engine};
use flate2::read::ZlibDecoder;
use serde_json::{Value, json};
use tapmalloc_trace::{Event, Operation, Record};

use crate::support::{Folder, assert_has};
use crate::synthetic::Synthetic;

const PAGE: u64 = 4096;

fn figures_of(folder: &Folder, trace: &Synthetic) -> (Value, Value, usize) {
    folder.write("app.tap", trace.bytes());
    first_view(folder, "app.tap")
}

/// The first view in the page of `traces`, its ledgers, and the page's length.
fn first_view(folder: &Folder, traces: &str) -> (Value, Value, usize) {
    folder
        .tapmalloc(&format!("report --html app.html {traces}"))
        .succeeds();
    let page = String::from_utf8(folder.read("app.html")).unwrap();
    let (_, rest) = page.split_once("id=\"figures\">").unwrap();
    let (figures, ..) = rest.split_once("</script>").unwrap();
    let figures: Value = serde_json::from_str(figures).unwrap();
    let packed = BASE64_STANDARD.decode(figures["views"][0]["packed"].as_str().unwrap());
    let mut text = String::new();
    ZlibDecoder::new(&packed.unwrap()[..])
        .read_to_string(&mut text)
        .unwrap();
    let (view, ledgers) = serde_json::from_str(&text).unwrap();
    (view, ledgers, page.len())
}

fn numbers(list: &Value) -> Vec<i64> {
    let values = list.as_array().unwrap().iter();
    values.map(|value| value.as_i64().unwrap()).collect()
}

/// The live bytes of one kind at the highest moment of each step of a ledger.
fn levels(ledger: &Value, wanted: i64) -> Vec<i64> {
    let [kind, grown, at_highest] = ["kind", "grown", "atHighest"].map(|it| numbers(&ledger[it]));
    let (mut live, mut cells) = (0, 0..);
    let level = |length| {
        let mut level = live;
        for cell in (&mut cells)
            .take(length as usize)
            .filter(|&cell| kind[cell] == wanted)
        {
            (level, live) = (level + at_highest[cell], live + grown[cell]);
        }
        level
    };
    numbers(&ledger["lengths"]).into_iter().map(level).collect()
}

/// Adds stacks 6 up to `end` to lane 0, each with a call site of its own.
fn add_stacks(trace: &mut Synthetic, end: u32, caller: impl Fn(u32) -> u32) {
    for frame in 6..end {
        let (caller, address) = (caller(frame), 0x100 + u64::from(frame));
        trace.write(
            0,
            Record::Frame {
                caller,
                module: 1,
                address,
            },
        );
    }
}

/// Each of 2,000 call sites is busy all the time, which is more than the command keeps while it
/// reads, and more than a page can hold.
#[test]
fn a_busy_run_is_summed_up_with_no_spike_or_byte_lost() {
    const BLOCKS: u64 = 1000;
    let mut trace = Synthetic::new();
    add_stacks(&mut trace, 6 + 2 * BLOCKS as u32, |_| 1);
    let (mut sizes, mut live, mut allocated) = ([0; BLOCKS as usize], 0, 0);
    // For each round of 2 ms, the most that is live.
    let mut highs = vec![0, 0];
    for round in 2..1400 {
        trace.next_at(2000 * round);
        let mut high = live;
        for (block, old_size) in (0..).zip(&mut sizes) {
            // It takes the place of the block from the round before, which another site made.
            let size = (round * BLOCKS + block).pow(2) % 997;
            let stack = 6 + block + round % 2 * BLOCKS;
            trace.event(0, Operation::Alloc, stack as u32, 16 * (block + 1), size);
            live = live + size - mem::replace(old_size, size);
            (high, allocated) = (high.max(live), allocated + size);
        }
        highs.push(high as i64);
    }
    let (view, ledgers, length) = figures_of(&Folder::new(), &trace);
    assert_eq!(view["step"], 8_000_000);
    let expected: Vec<_> = highs
        .chunks(4)
        .map(|step| *step.iter().max().unwrap())
        .collect();
    assert_eq!(levels(&ledgers["heap"], 0), expected);
    for ledger in ["heap", "sizes"] {
        let bytes = numbers(&ledgers[ledger]["bytes"]);
        assert!(bytes.len() < 501_000, "{}", bytes.len());
        assert_eq!(bytes.iter().sum::<i64>(), allocated as i64);
    }
    assert!(length < 2_000_000, "{length}");
}

#[test]
fn mappings_are_split_and_replaced() {
    let mut trace = Synthetic::new();
    let mut heap = Event::new(Operation::Map);
    (heap.address, heap.size, heap.flags) = (8 * PAGE, 4 * PAGE, Event::HEAP);
    trace.event(0, Operation::Map, 1, 0, 10 * PAGE);
    trace.event(0, Operation::Unmap, 1, 2 * PAGE, PAGE);
    trace.write(0, Record::Event(heap));
    trace.event(0, Operation::Unmap, 1, 11 * PAGE, 50 * PAGE);
    trace.event(0, Operation::Discard, 1, 0, PAGE);
    let (_, ledgers, _) = figures_of(&Folder::new(), &trace);
    for (by_the_heap, expected) in [(0, &[0, 10, 9, 7][..]), (1, &[0, 4, 3])] {
        let mut pages = levels(&ledgers["mapped"], by_the_heap);
        pages.iter_mut().for_each(|bytes| *bytes /= PAGE as i64);
        pages.dedup();
        assert_eq!(pages, expected);
    }
}

#[test]
fn too_many_stacks_are_shortened_and_still_add_up() {
    const STACKS: u32 = 8000;
    let mut trace = Synthetic::new();
    // Frames 6 to 255 make a deep caller, from which each further frame allocates once.
    add_stacks(&mut trace, 256 + STACKS, |frame| (frame - 1).min(255));
    for stack in 256..256 + STACKS {
        trace.event(0, Operation::Alloc, stack, 16 * u64::from(stack), 100);
    }
    let (view, ..) = figures_of(&Folder::new(), &trace);
    assert!(
        numbers(&view["tree"]["symbols"]).contains(&-1),
        "no lighter stacks"
    );
    let rows = view["costs"]["heap"].as_array().unwrap();
    assert_eq!(rows.len(), STACKS as usize);
    assert!(
        rows.iter()
            .all(|row| row[1] == json!([100, 100, 100, 1, 0]))
    );
}

#[test]
fn too_many_runs_of_pages_are_merged_and_still_add_up() {
    const RUNS: u64 = 120_000;
    let mut trace = Synthetic::new();
    trace.header.page_size = 1;
    let (access, name) = (Record::WRITE, b"strided");
    trace.write(
        0,
        Record::Buffer {
            id: 1,
            address: 0,
            size: 20 * RUNS,
            access,
            name,
        },
    );
    for run in 0..RUNS {
        trace.write(
            0,
            Record::Touched {
                address: 2 * run,
                size: 1,
                access,
            },
        );
    }
    let (figures, ..) = figures_of(&Folder::new(), &trace);
    let written = figures["buffers"]["list"][0]["uses"][0]["written"].clone();
    let runs: Vec<[u64; 3]> = serde_json::from_value(written).unwrap();
    assert_eq!((runs.len(), runs[1]), (10_000, [24, 47, 12]));
    assert_eq!(runs.iter().map(|run| run[2]).sum::<u64>(), RUNS);
}

#[test]
fn of_many_processes_the_largest_have_views() {
    let folder = Folder::new();
    let traces = (1..=70).map(|process| {
        let mut trace = Synthetic::new();
        trace.header.process = process;
        trace.event(0, Operation::Alloc, 2, 0x1000, process.into());
        folder.write(&format!("{process}.tap"), trace.bytes());
        format!("{process}.tap")
    });
    let (view, ..) = first_view(&folder, &traces.collect::<Vec<_>>().join(" "));
    let rows = view["processes"]["list"].as_array().unwrap().iter();
    let without: Vec<_> = rows
        .filter(|row| row["view"].is_null())
        .map(|row| &row["id"])
        .collect();
    assert_eq!(without, [6, 5, 4, 3, 2, 1]);
}

#[test]
fn the_page_replaces_no_trace_and_keeps_the_verdict() {
    let folder = Folder::new();
    let story = Synthetic::story().bytes();
    folder.write("app.tap", &story);
    for (arguments, status, message) in [
        ("app.tap app.tap", 2, "is a trace, and would be lost"),
        ("absent/app.html app.tap", 2, "cannot write absent/app.html"),
        (
            "app.html --diff app.tap --to 1s app.tap",
            2,
            "compares whole runs",
        ),
        ("app.html --max-leaked 1 app.tap", 1, "350 bytes leaked"),
    ] {
        let outcome = folder
            .tapmalloc(&format!("report --html {arguments}"))
            .output();
        assert_eq!(outcome.status.code(), Some(status), "{outcome}");
        assert_has(&outcome.stderr, message);
    }
    assert_eq!(folder.read("app.tap"), story);
    assert!(folder.read("app.html").starts_with(b"<!doctype html>"));
}
