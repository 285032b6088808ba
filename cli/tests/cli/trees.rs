//! One report on several processes.

use serde_json::{Value, json};
use tapmalloc_trace::{FileHeader, Operation, Record};

use crate::support::{COMMAND, Folder, assert_has, ranking, subject, total};
use crate::synthetic::Synthetic;

/// A process that begins at `start` ms, holds `size` bytes from `stack` for `length` ms, and leaks
/// a tenth as much. All use the same addresses.
fn process(ids: (u32, u32), start: u64, length: u64, stack: u32, size: u64) -> Synthetic {
    let mut trace = Synthetic::new();
    (trace.header.process, trace.header.parent) = ids;
    trace.header.unix_start = 1_000_000 * start;
    trace.event(0, Operation::Alloc, stack, 0x1000, size - size / 10);
    trace.event(0, Operation::Alloc, stack, 0x2000, size / 10);
    let (current, peak) = (2 * size, 2 * size);
    trace.write(0, Record::Resident { current, peak });
    trace.next_at(1000 * length);
    trace.event(0, Operation::Free, 0, 0x1000, 0);
    trace
}

/// A parent, two children that overlap, and a grandchild after them.
fn family() -> Folder {
    let folder = Folder::new();
    folder.write("app.tap", process((10, 9), 100, 90, 2, 100).bytes());
    folder.write("app.11.tap", process((11, 10), 110, 20, 3, 2000).bytes());
    folder.write("app.12.tap", process((12, 10), 120, 20, 3, 3000).bytes());
    folder.write("app.13.2.tap", process((13, 12), 150, 10, 3, 4000).bytes());
    folder
}

fn column(report: &Value, key: &str) -> Value {
    let processes = report["processes"].as_array().unwrap();
    processes
        .iter()
        .map(|process| process[key].clone())
        .collect()
}

#[test]
fn the_peak_of_several_processes_is_of_one_moment() {
    let folder = family();
    let report = folder.report("--tree app.tap");
    assert_eq!(
        ranking(&report["peak"]),
        [("0xb", (5000, 4)), ("0xa", (100, 2))]
    );
    assert_eq!(
        ranking(&report["leaks"]),
        [("0xb", (900, 3)), ("0xa", (10, 1))]
    );
    for (key, value) in [
        ("allocations", 8),
        ("peak_rss_bytes", 10_200),
        ("run_time_ns", 90_000_000),
    ] {
        assert_eq!(report["summary"][key], value, "{key}");
    }
    assert_eq!(column(&report, "process"), json!([10, 11, 12, 13]));
    assert_eq!(
        column(&report, "peak_heap_bytes"),
        json!([100, 2000, 3000, 4000])
    );
    assert_eq!(column(&report, "leaked_bytes"), json!([10, 200, 300, 400]));
    assert_eq!(report["processes"][2]["start_ns"], 20_000_000);

    let named = folder.report("app.13.2.tap app.12.tap app.tap app.11.tap ./app.11.tap");
    assert_eq!(named, report, "neither order nor a repeat matters");
    let text = folder.tapmalloc("report --tree app.tap").succeeds().stdout;
    assert_has(
        &text,
        "     12      10   20.0 ms    3.00 kB      300 B            2  app <b>",
    );
    assert!(!text.contains('\u{1b}'));

    folder.write("known.supp", "leak:0xb");
    let report = folder.report("--tree --suppressions known.supp app.tap");
    assert_eq!(column(&report, "leaked_bytes"), json!([10, 0, 0, 0]));

    // What a process held when it ended is not live afterwards.
    let late = folder.report("--tree --from 35ms --to 55ms app.tap");
    assert_eq!(late["summary"]["peak_heap_bytes"], 4100);
    assert_eq!(late["summary"]["grown_bytes"], 1000);
    assert_eq!(column(&late, "leaked_bytes"), json!([100, 0, 0, 4000]));
}

#[test]
fn processes_are_chosen_by_id_or_name_and_other_runs_are_left_out() {
    let folder = family();
    folder.write("app.5.tap", process((5, 4), 50, 10, 3, 70).bytes());
    folder.write("app.20.tap", process((20, 9), 300, 10, 3, 70).bytes());
    folder.write("app.21.tap", process((21, 20), 301, 10, 3, 70).bytes());
    folder.write("app.old.tap", process((30, 10), 130, 10, 3, 70).bytes());
    for (options, expected) in [
        ("", json!([10])),
        ("--tree ", json!([10, 11, 12, 13])),
        ("--process 13 --process 11 ", json!([11, 13])),
        ("--process app ", json!([10, 11, 12, 13])),
    ] {
        let report = folder.report(&format!("{options}app.tap"));
        assert_eq!(column(&report, "process"), expected, "{options}");
    }
    assert_has(
        &folder.report("app.tap")["notes"].to_string(),
        "This run left 4 traces. --tree",
    );
    let folded = folder.tapmalloc("export --tree --format folded --cost peak -o - app.tap");
    assert!(folded.succeeds().stdout.ends_with("+0xb 5000\n"));
}

#[test]
fn separate_runs_that_are_named_together_are_noted_and_the_root_gives_the_title() {
    let folder = family();
    assert_eq!(
        folder.report("app.11.tap app.tap")["notes"]
            .to_string()
            .matches("separate")
            .count(),
        0
    );
    folder.write("app.5.tap", process((5, 4), 50, 10, 3, 70).bytes());
    folder.write("app.6.tap", process((6, 5), 51, 10, 3, 70).bytes());
    let report = folder.report("app.5.tap app.6.tap app.11.tap app.tap");
    assert_eq!(report["process"], 10);
    let note = "app.5.tap and 1 other trace are of a separate run from app.tap";
    assert_has(&report["notes"].to_string(), note);
}

#[test]
fn a_process_without_a_parent_is_read_only_if_the_run_may_have_started_it() {
    let folder = Folder::new();
    let mut daemon = process((12, 1), 120, 10, 3, 70);
    daemon.header.flags = FileHeader::FORKED;
    folder.write("app.12.tap", daemon.bytes());
    for (ids, start) in [
        ((11, 10), 110),
        ((20, 19), 300),
        ((21, 20), 301),
        ((5, 4), 50),
        ((30, 5), 400),
    ] {
        folder.write(
            &format!("app.{}.tap", ids.0),
            process(ids, start, 10, 3, 70).bytes(),
        );
    }
    // The second program that the root starts has no trace, and may be process 19.
    for (execs, expected, note) in [
        (1, json!([10, 11, 12]), "of a later run, and left out"),
        (2, json!([10, 11, 12, 20, 21]), "of a separate run from"),
    ] {
        let mut root = process((10, 9), 100, 90, 2, 100);
        root.header.execs = execs;
        folder.write("app.tap", root.bytes());
        let report = folder.report("--tree app.tap");
        assert_eq!(column(&report, "process"), expected);
        let note = format!("app.20.tap and 1 other trace are {note}");
        assert_has(&report["notes"].to_string(), &note);
    }
}

#[test]
fn force_removes_the_replaced_run_and_nothing_else() {
    let folder = Folder::new();
    let script = "/bin/true; (/bin/true); exec /bin/true";
    folder.record("", "sh").args(["-c", script]).succeeds();
    assert!(folder.traces().len() > 3);
    // Process ids are below 2 to the 22nd.
    let mut daemon = process((5_000_001, 1), 1 << 43, 10, 3, 70);
    daemon.header.flags = FileHeader::FORKED;
    folder.write("app.5000001.tap", daemon.bytes());
    folder.write("app.5000002.tap", "mine");
    folder.write("app.5000003.tap", folder.read("app.tap"));
    folder.write(
        "app.5000004.tap",
        process((5_000_004, 9), 50, 10, 3, 70).bytes(),
    );
    folder.record("--force", "true").succeeds();
    let mut left = folder.traces();
    left.sort();
    let others = (1..5).map(|number| format!("app.500000{number}.tap"));
    assert_eq!(left, Vec::from_iter(others.chain(["app.tap".into()])));
}

#[test]
fn what_cannot_be_read_together_is_named() {
    let folder = family();
    let mut sampled = process((40, 10), 130, 10, 3, 70);
    sampled.header.sample_interval = 4096;
    folder.write("sampled.tap", sampled.bytes());
    let mut damaged = process((41, 10), 130, 10, 3, 70).bytes();
    *damaged.last_mut().unwrap() ^= 1;
    folder.write("damaged.tap", damaged);
    for (arguments, message) in [
        (
            "report --process 99",
            "no process of this run has the id or name `99`",
        ),
        ("report sampled.tap", "different --sample intervals"),
        ("report damaged.tap", "damaged.tap: damaged: "),
        (
            "export --tree --format csv -o -",
            "this format holds one process, and these are 4",
        ),
    ] {
        let outcome = folder.tapmalloc(&format!("{arguments} app.tap")).output();
        assert_eq!(outcome.status.code(), Some(2), "{outcome}");
        assert_has(&outcome.stderr, message);
    }
    folder.write("app.14.tap", "");
    let report = folder.report("--tree app.tap");
    assert_has(
        &report["notes"].to_string(),
        "A process is left out: app.14.tap: the file is empty",
    );
    assert_eq!(report["incomplete"], true);
}

#[test]
fn there_may_be_more_traces_than_descriptors() {
    let folder = family();
    for id in 100..300 {
        // All run at the same time.
        folder.write(
            &format!("app.{id}.tap"),
            process((id, 10), 170, 5, 3, 1000).bytes(),
        );
    }
    let script = [
        "-c",
        "ulimit -n 20; exec \"$0\" report --tree app.tap",
        COMMAND,
    ];
    let text = folder.run("sh").args(script).succeeds().stdout;
    assert_has(&text, "peak heap              200.1 kB");
    assert_has(&text, "and 174 more with lower peaks");
}

#[test]
fn forks_and_an_exec_make_one_report() {
    let folder = Folder::new();
    folder.record("", subject()).arg("family").succeeds();
    let report = folder.report("--tree app.tap");
    assert_eq!(total(&report["leaks"], "leak"), (3 + 20 + 21 + 300, 5));
    assert_eq!(report["processes"].as_array().unwrap().len(), 4);
    assert_has(
        &report["notes"].to_string(),
        "like 1 other trace, began at a fork",
    );
    let same = folder.report("--tree --diff app.tap app.tap");
    assert_eq!(same["leaks"], json!([]));
}
