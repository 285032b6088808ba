//! One report on several processes.

use serde_json::{Value, json};
use tapmalloc_trace::{Operation, Record};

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
