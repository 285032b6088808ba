//! Named buffers, under known patterns of use.

use std::os::unix::process::ExitStatusExt;

use serde_json::{Value, json};
use tapmalloc_harness::{Run, skip};

use crate::support::{Folder, assert_has, program};

fn record(folder: &Folder, case: &str, reads: bool) -> Run {
    let run = folder.record("--force", program("buffers.c").compile());
    run.arg(case)
        .env("TAPMALLOC_TRACK_READS", reads.to_string())
}

fn export(folder: &Folder) -> Value {
    folder
        .tapmalloc("export --format buffers -o buffers.json app.tap")
        .succeeds();
    serde_json::from_slice(&folder.read("buffers.json")).unwrap()
}

/// The buffers of `case`: with writes alone, if this system can track those, and then with reads.
fn each_way(case: &str, check: impl Fn(&Value, bool)) {
    let folder = Folder::new();
    for reads in [false, true] {
        let errors = record(&folder, case, reads).succeeds().stderr;
        if reads || has_userfaultfd() {
            check(&export(&folder)["buffers"], reads);
        } else {
            assert_has(&errors, "has its writes left out");
        }
    }
}

/// Asks the kernel, so that a fault of the library cannot pass for a lack of support.
fn has_userfaultfd() -> bool {
    let probe = Run::new(program("buffers.c").compile()).arg("has_userfaultfd");
    let has = probe.output().status.success();
    if !has {
        skip("tracking writes alone, since there is no asynchronous userfaultfd");
    }
    has
}

/// For each phase that touched `buffer`, its number and the runs of pages under `key`.
fn runs(buffer: &Value, key: &str) -> Value {
    let uses = buffer["uses"].as_array().unwrap().iter();
    let uses = uses.filter(|used| used[key].as_array().is_some_and(|runs| !runs.is_empty()));
    uses.map(|used| json!([used["phase"], used[key]])).collect()
}

#[test]
fn sequential_strided_read_only_and_untouched() {
    each_way("patterns", |buffers, reads| {
        let strides: Vec<_> = (0..100).map(|page| [2 * page, 2 * page + 1]).collect();
        let expected = [
            (
                "sequential",
                json!([[1, [[0, 8]]], [2, [[6, 7]]]]),
                json!([[2, [[0, 8]]]]),
            ),
            ("strided", json!([[1, strides]]), json!([])),
            ("read_only", json!([]), json!([[1, [[2, 5]]]])),
            ("untouched", json!([]), json!([])),
        ];
        for (index, (name, written, read)) in expected.into_iter().enumerate() {
            let buffer = &buffers[index];
            assert_eq!(buffer["name"], name);
            assert_eq!(
                (&buffer["tracks_reads"], &buffer["incomplete"]),
                (&json!(reads), &json!(false))
            );
            assert_eq!(runs(buffer, "written"), written, "{name}");
            assert_eq!(runs(buffer, "read"), if reads { read } else { json!([]) });
        }
    });
}

#[test]
fn a_system_call_writes_a_tracked_buffer_and_the_log_names_it() {
    let folder = Folder::new();
    let run = record(&folder, "system_call", false).env("TAPMALLOC_LOG", "buffers");
    assert_has(&run.succeeds().stderr, "buffer 1 is input: address=0x");
    if has_userfaultfd() {
        assert_eq!(
            runs(&export(&folder)["buffers"][0], "written"),
            json!([[0, [[1, 3]]]])
        );
    }
}

#[test]
fn outside_a_recording_nothing_happens() {
    let run = Folder::new()
        .tapmalloc("run --")
        .arg(program("buffers.c").compile());
    let run = run.arg("system_call").env("TAPMALLOC_TRACK_READS", "1");
    assert_eq!(run.succeeds().stderr, "");
}

#[test]
fn giving_memory_up_ends_its_tracking() {
    each_way("endings", |buffers, _| {
        for index in 0..5 {
            assert_eq!(buffers[index]["last_phase"], 0, "{index}");
            assert_eq!(runs(&buffers[index], "written"), json!([[0, [[1, 2]]]]));
            assert_eq!(runs(&buffers[index], "read"), json!([]));
        }
    });
}

#[test]
fn tracking_goes_on_after_the_program_closes_every_descriptor() {
    each_way("daemonise", |buffers, reads| {
        assert!(reads || buffers[0]["incomplete"] == true);
        assert_eq!(runs(&buffers[1], "written"), json!([[0, [[2, 3]]]]));
    });
}

#[test]
fn buffers_may_share_pages() {
    each_way("shared_pages", |buffers, reads| {
        assert_eq!(
            runs(&buffers[0], "written"),
            json!([[0, [[2, 4]]], [1, [[4, 5]]]])
        );
        assert_eq!(runs(&buffers[1], "written"), json!([[0, [[1, 2]]]]));
        assert!(!reads || runs(&buffers[1], "read") == json!([[0, [[2, 3]]]]));
        assert_eq!(buffers[2], Value::Null);
    });
}

#[test]
fn two_threads_read_more_islands_than_there_may_be_mappings() {
    let folder = Folder::new();
    record(&folder, "threads", true).succeeds();
    let buffer = &export(&folder)["buffers"][0];
    let islands: Vec<_> = (0..35_000).map(|page| [2 * page, 2 * page + 1]).collect();
    assert!(runs(buffer, "read") == json!([[0, islands]]));
    assert_eq!(buffer["incomplete"], false);
}

#[test]
fn the_program_s_handler_and_its_crash_still_work() {
    let folder = Folder::new();
    let outcome = record(&folder, "faults", true).output();
    assert_eq!(
        outcome.status.signal(),
        Some(libc::SIGSEGV),
        "{}",
        outcome.stderr
    );
    let trace = export(&folder);
    assert_eq!(trace["phases"][1]["name"], "crash");
    assert_eq!(runs(&trace["buffers"][0], "read"), json!([[0, [[0, 1]]]]));
    assert_eq!(
        runs(&trace["buffers"][1], "written"),
        json!([[0, [[0, 2]]]])
    );
    assert_eq!(trace["buffers"][1]["incomplete"], true);
}

#[test]
fn rust_names_buffers_in_its_own_heap() {
    if std::env::var_os("TAPMALLOC_RECORD").is_some() {
        let mut grid = vec![0_u64; 1 << 16];
        tapmalloc::buffers::track(&grid, "grid");
        tapmalloc::buffers::phase("poke");
        std::hint::black_box(&mut grid)[1 << 15] = 1;
        std::hint::black_box(&grid);
        tapmalloc::buffers::phase("drop");
        drop(grid);
        return tapmalloc::buffers::phase("after");
    }
    let folder = Folder::new();
    let run = folder.record("--sample 1M", std::env::current_exe().unwrap());
    let run = run.args(["--exact", "buffers::rust_names_buffers_in_its_own_heap"]);
    run.env("TAPMALLOC_TRACK_READS", "1").succeeds();
    let trace = export(&folder);
    let (grid, page) = (
        &trace["buffers"][0],
        (1 << 18) / trace["page_size"].as_u64().unwrap(),
    );
    assert_eq!(
        (&grid["size"], &grid["last_phase"]),
        (&json!(1 << 19), &json!(2))
    );
    let written = runs(grid, "written");
    let poked = written
        .as_array()
        .unwrap()
        .iter()
        .find(|used| used[0] == 1)
        .unwrap();
    assert!(
        poked[1]
            .as_array()
            .unwrap()
            .contains(&json!([page, page + 1])),
        "{written}"
    );
}
