//! Traces with a size limit, and the call that tells where a trace is.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::{env, fs};

use serde_json::Value;
use tapmalloc_harness::{Allocator, Run};
use tapmalloc_trace::FileHeader;

use crate::support::{Folder, assert_has, program, total};

/// How many blocks `count` allocates.
const BLOCKS: u64 = 30_000;

fn subject() -> PathBuf {
    program("pieces.c").compile()
}

fn record(folder: &Folder, options: &str, case: &str) -> Run {
    folder.record(options, subject()).arg(case)
}

/// The folder's traces, oldest first.
fn pieces(folder: &Folder) -> Vec<(String, FileHeader)> {
    let header = |name: String| {
        let header = FileHeader::parse(&folder.read(&name)).unwrap();
        (name, header)
    };
    let mut pieces: Vec<_> = folder.traces().into_iter().map(header).collect();
    pieces.sort_by_key(|(_, header)| header.monotonic_start);
    pieces
}

fn calls_of_count(folder: &Folder, name: &str) -> u64 {
    total(&folder.report(name)["calls"], "count").1 as u64
}

#[test]
fn each_piece_reads_alone_and_together_they_hold_each_event_once() {
    let folder = Folder::new();
    let outcome = record(&folder, "--max-size 256k --keep 1000", "threads").succeeds();
    assert_eq!(outcome.stderr, "");
    let pieces = pieces(&folder);
    assert!(pieces.len() > 8, "{pieces:?}");
    let (mut sizes, mut calls) = (BTreeMap::<u64, Vec<u64>>::new(), 0);
    for (index, (name, header)) in pieces.iter().enumerate() {
        let is_last = index + 1 == pieces.len();
        let finished = format!("app.piece-{}.tap", index + 1);
        assert_eq!(name, if is_last { "app.tap" } else { &finished });
        assert_eq!(
            (header.piece, header.is_continued),
            (index as u32, !is_last)
        );
        assert!(folder.read(name).len() <= 256 << 10);

        let report = folder.report(name);
        assert_eq!(report["command"][1], "threads");
        assert_eq!(report["incomplete"], true);
        calls += total(&report["calls"], "count").1 as u64;
        let export = folder.tapmalloc(&format!("export --format json -o - {name}"));
        let export: Value = serde_json::from_str(&export.succeeds().stdout).unwrap();
        let threads = export["threads"].as_array().unwrap();
        for row in folder.rows(name) {
            let is_named = |it: &Value| it["id"] == row.thread && it["name"] != "";
            assert!(threads.iter().any(is_named), "{name}: {row:?}");
            if row.operation == "DEVICE_ALLOC" {
                assert_eq!(export["agents"][1]["name"], "fpga");
            } else if row.operation == "HEAP_ALLOC" && row.thread != u64::from(header.process) {
                sizes.entry(row.thread).or_default().push(row.size);
            }
        }
    }
    assert_eq!((calls, sizes.len()), (7 * BLOCKS, 6));
    for blocks in sizes.values() {
        assert!(blocks.iter().copied().eq(1..=BLOCKS));
    }
}

#[test]
fn the_times_in_a_piece_count_from_its_own_start() {
    let folder = Folder::new();
    record(&folder, "--max-size 64k --keep 100", "early_leak").succeeds();
    let pieces = pieces(&folder);
    assert!(pieces.len() > 3, "{pieces:?}");
    for ((name, header), (_, next)) in pieces.iter().zip(&pieces[1..]) {
        let first = folder.rows(name)[0].end;
        assert!((header.monotonic_start..next.monotonic_start).contains(&first));
    }
}

#[test]
fn pieces_that_are_read_together_are_one_process() {
    let folder = Folder::new();
    record(&folder, "--max-size 64k --keep 1000", "handovers").succeeds();
    let names = folder.traces();
    assert!(names.len() > 8, "{names:?}");
    for traces in ["--tree app.tap", &names.join(" ")] {
        let report = folder.report(traces);
        assert_eq!(report["incomplete"], false);
        assert_eq!(total(&report["calls"], "hand_over").1 as u64, 6 * BLOCKS);
        assert_eq!(total(&report["leaks"], "hand_over"), (0, 0));
        assert_eq!(total(&report["leaks"], "leak"), (5000, 1));
    }
    // Each free has found its block, whichever pieces the two are in.
    let rows = folder.rows("--tree app.tap");
    let frees = rows.iter().filter(|row| row.operation == "HEAP_FREE");
    assert!(frees.count() as u64 >= 6 * BLOCKS);
    let export = folder.tapmalloc("export --format buffers -o - --tree app.tap");
    let export: Value = serde_json::from_str(&export.succeeds().stdout).unwrap();
    let phases = export["phases"].as_array().unwrap().iter();
    let names: Vec<_> = phases.map(|phase| &phase["name"]).collect();
    assert_eq!(names, ["start", "busy", "done"]);
}

#[test]
fn only_the_latest_pieces_take_disk() {
    for (keep, count) in [("--keep 1", 1), ("--keep 3", 3), ("", 4)] {
        let folder = Folder::new();
        // The program looks for deleted pieces that it still holds.
        let outcome = record(&folder, &format!("--max-size 100k {keep}"), "threads").succeeds();
        assert_eq!(outcome.stderr, "");
        let pieces = pieces(&folder);
        let last = pieces.last().unwrap().1.piece;
        let numbers = pieces.iter().map(|(_, header)| header.piece);
        assert!(
            last > 20 && numbers.eq(last + 1 - count..=last),
            "{pieces:?}"
        );
        for (name, _) in pieces {
            assert!(folder.read(&name).len() <= 100 << 10);
        }
    }
}

#[test]
fn no_piece_passes_a_limit_on_leaks() {
    let folder = Folder::new();
    let check = |limit: u32, name: &str| {
        let run = folder.tapmalloc(&format!("report --max-leaked {limit} {name}"));
        run.output()
    };
    record(&folder, "--max-size 64k --keep 100", "early_leak").succeeds();
    for (name, header) in pieces(&folder) {
        let outcome = check(10_000, &name);
        assert_eq!(outcome.status.code(), Some(2), "{outcome}");
        assert_has(&outcome.stderr, "a piece of a longer recording");
        let says = |text| outcome.stdout.contains(text);
        assert_eq!(says("before it are left out"), header.piece != 0);
        assert_eq!(says("may be freed in a later piece"), header.is_continued);
        assert!(!says("full disk") && !says("its own trace"), "{outcome}");
    }
    // What a full piece leaves live is not known to leak.
    assert_eq!(check(0, "app.piece-1.tap").status.code(), Some(2));

    // With all its pieces, the trace is whole.
    assert_eq!(check(10_000, "--tree app.tap").status.code(), Some(0));
    assert_eq!(check(5_000, "--tree app.tap").status.code(), Some(1));
    fs::remove_file(folder.0.join("app.piece-1.tap")).unwrap();
    assert_eq!(check(10_000, "--tree app.tap").status.code(), Some(2));
    assert_eq!(check(0, "--tree app.tap").status.code(), Some(1));

    // A trace that never reached its limit is whole.
    record(&folder, "--max-size 100M --force", "early_leak").succeeds();
    assert_eq!(folder.traces(), ["app.tap"]);
    assert_eq!(check(10_000, "app.tap").status.code(), Some(0));
}

#[test]
fn tree_is_advised_only_where_it_adds_a_piece() {
    let folder = Folder::new();
    record(&folder, "--max-size 64k --keep 3", "early_leak").succeeds();
    let pieces = pieces(&folder);
    for (name, _) in &pieces {
        let notes = |options| folder.report(&format!("{options}{name}"))["notes"].to_string();
        assert_eq!(notes("").contains("--tree adds"), *name != pieces[0].0);
        assert_has(&notes("--tree "), "The piece before it is gone");
    }
    folder.record("--force", "true").succeeds();
    assert_eq!(folder.traces(), ["app.tap"]);
}

#[test]
fn the_files_of_others_are_neither_overwritten_nor_deleted() {
    let folder = Folder::new();
    folder.write("app.piece-2.tap", "mine");
    let run = record(&folder, "--max-size 64k --keep 2", "early_leak");
    run.succeeds();
    assert_eq!(folder.traces().len(), 3);
    fs::remove_file(folder.0.join("app.tap")).unwrap();
    assert_has(&run.output().stderr, "is a piece of an earlier trace");

    folder.write("other", "theirs");
    let outcome = record(&folder, "--max-size 64k --force", "replaced").succeeds();
    assert_has(&outcome.stderr, "app.tap has stopped");
    assert_eq!(folder.read("app.tap"), b"theirs");
    assert_eq!(folder.read("app.piece-2.tap"), b"mine");
}

#[test]
fn a_trace_that_is_moved_away_goes_on_under_its_name() {
    let folder = Folder::new();
    let outcome = record(&folder, "--max-size 100M", "moved").succeeds();
    assert_eq!(outcome.stderr, "");
    let calls = ["saved.tap", "app.tap"].map(|name| calls_of_count(&folder, name));
    assert!(calls[1] > 0 && calls[0] + calls[1] == BLOCKS, "{calls:?}");
}

#[test]
fn pieces_change_names_where_two_files_cannot_be_exchanged() {
    let folder = Folder::new();
    let refusal = "-o /dev/null -f -e trace=renameat2 -e inject=renameat2:error=EINVAL";
    let run = folder.run("strace").args(refusal.split(' '));
    let run = run.arg(crate::support::COMMAND);
    let run = run.args("record -o app.tap --max-size 64k --keep 100 --".split(' '));
    let outcome = run.arg(subject()).arg("early_leak").succeeds();
    assert_eq!(outcome.stderr, "");
    let pieces = pieces(&folder);
    let calls = pieces.iter().map(|(name, _)| calls_of_count(&folder, name));
    assert_eq!(calls.sum::<u64>(), BLOCKS);
    assert_eq!(pieces[0].0, "app.piece-1.tap");
    // Those, and the cache.
    assert_eq!(fs::read_dir(&folder.0).unwrap().count(), pieces.len() + 1);
}

#[test]
fn limits_that_make_no_sense_are_refused() {
    let folder = Folder::new();
    for (options, message) in [
        ("--max-size 100", "at least 64k"),
        ("--max-size 1M --keep 0", "1..=1000"),
        ("--keep 3", "--max-size"),
    ] {
        assert_has(&record(&folder, options, "family").output().stderr, message);
        assert_eq!(folder.traces(), [""; 0]);
    }
}

#[test]
fn each_process_is_told_the_path_of_its_own_trace() {
    let folder = Folder::new();
    let run = folder.run(subject()).arg("family").on(Allocator::Tapmalloc);
    assert_eq!(run.succeeds().stdout.matches(" none\n").count(), 2);

    folder.write("app.tap", "taken");
    let run = run.env("TAPMALLOC_RECORD", "app.tap");
    let run = run.env("TAPMALLOC_RECORD_MAX_SIZE", "1");
    let output = run.env("TAPMALLOC_RECORD_KEEP", "2").succeeds().stdout;
    for line in output.lines() {
        let (process, path) = line.split_once(' ').unwrap();
        let name = format!("app.{process}.tap");
        assert_eq!(
            path,
            folder.0.join(&name).canonicalize().unwrap().as_os_str()
        );
        let header = FileHeader::parse(&folder.read(&name)).unwrap();
        assert_eq!(header.process.to_string(), process);
        let before = format!("app.{process}.piece-{}.tap", header.piece);
        assert_eq!(folder.read(&before).len(), 16 * header.page_size as usize);
    }
    assert_eq!(folder.traces().len(), 5);
}

#[test]
fn a_rust_program_is_told_the_path_by_the_preloaded_library() {
    const NAME: &str = "pieces::a_rust_program_is_told_the_path_by_the_preloaded_library";
    if env::var_os("TAPMALLOC_RECORD").is_some() {
        return println!("at {:?}", tapmalloc::trace_path().unwrap());
    }
    assert_eq!(tapmalloc::trace_path(), None);
    let folder = Folder::new();
    let run = folder.record("", env::current_exe().unwrap());
    let output = run.args(["--exact", NAME, "--nocapture"]).succeeds().stdout;
    let path = folder.0.join("app.tap").canonicalize().unwrap();
    assert_has(&output, &format!("at {path:?}"));
}
