//! Reports and exports of a range of time.

use serde_json::{Value, json};
use tapmalloc_trace::{Operation, Record};

use crate::support::{Folder, assert_has, ranking};
use crate::synthetic::Synthetic;

const MILLISECOND: u64 = 1000;

/// `0xa` loads 5,000 bytes at the start and frees 4,000 at 1.5 s. `0xb` grows by 30 bytes at 1.6 s
/// and at 2.6 s, and has a spike of 700 at 2 s. All is freed at 3 s.
pub fn growing() -> Folder {
    use Operation::{Alloc, Free};
    let (folder, mut trace) = (Folder::new(), Synthetic::new());
    for (time, operation, stack, address, size, resident) in [
        (10, Alloc, 2, 0x1000, 4000, (100, 100)),
        (20, Alloc, 2, 0x2000, 1000, (200, 9000)),
        (1500, Free, 0, 0x1000, 0, (300, 9000)),
        (1600, Alloc, 3, 0x3000, 30, (300, 9000)),
        (2000, Alloc, 3, 0x4000, 700, (400, 9000)),
        (2010, Free, 0, 0x4000, 0, (500, 9500)),
        (2600, Alloc, 3, 0x5000, 30, (300, 9500)),
        (3000, Free, 0, 0x2000, 0, (300, 9500)),
        (3001, Free, 0, 0x3000, 0, (300, 9500)),
        (3002, Free, 0, 0x5000, 0, (300, 9500)),
    ] {
        trace.next_at(time * MILLISECOND);
        trace.event(0, operation, stack, address, size);
        let (current, peak) = resident;
        trace.write(0, Record::Resident { current, peak });
    }
    folder.write("app.tap", trace.bytes());
    folder
}

#[test]
fn a_range_shows_what_grew_before_what_shrank() {
    let folder = growing();
    let report = folder.report("--from 1.4s --to 2700ms app.tap");
    assert_eq!(
        ranking(&report["growth"]),
        [("0xb", (60, 2)), ("0xa", (-4000, -1))]
    );
    assert_eq!(ranking(&report["calls"]), [("0xb", (760, 3))]);
    assert_eq!(ranking(&report["temporary"]), [("0xb", (700, 1))]);
    assert_eq!(
        ranking(&report["leaks"]),
        [("0xa", (1000, 1)), ("0xb", (60, 2))]
    );
    // The heap is highest as the range opens.
    assert_eq!(ranking(&report["peak"]), [("0xa", (5000, 2))]);
    let range = json!({"from_ns": 1_400_000_000, "to_ns": 2_700_000_000_u64});
    assert_eq!(report["range"], range);
    for (key, value) in [
        ("grown_bytes", -3940),
        ("peak_time_ns", 1_400_000_000),
        ("run_time_ns", 1_300_000_000),
        ("events", 5),
        ("peak_rss_bytes", 9500),
    ] {
        assert_eq!(report["summary"][key], value, "{key}");
    }
    let text = folder
        .tapmalloc("report --from 1.4 --to 2.7 app.tap")
        .succeeds()
        .stdout;
    assert!(
        text.starts_with("== Growth ==\n\n+60 B over +2 calls from 0xb"),
        "{text}"
    );
    assert_has(
        &text,
        "range                  1.40 s to 2.70 s, of 3.00 s\n",
    );
    assert!(!text.contains("eaks") && !text.contains("leaked"), "{text}");
}

#[test]
fn a_spike_that_is_not_the_run_s_peak_is_explained() {
    let folder = growing();
    let report = folder.report("--from 1.55 --to 2s app.tap");
    assert_eq!(
        ranking(&report["peak"]),
        [("0xa", (1000, 1)), ("0xb", (730, 2))]
    );
    assert_eq!(report["summary"]["peak_time_ns"], 2_000_000_000);
    assert_eq!(report["summary"]["peak_rss_bytes"], 300);

    let quiet = folder.report("--from 100ms --to 200ms app.tap");
    assert_eq!(ranking(&quiet["peak"]), [("0xa", (5000, 2))]);
    assert_eq!([&quiet["growth"], &quiet["calls"]], [&json!([]); 2]);
    let text = folder.tapmalloc("report --from 100ms --to 200ms app.tap");
    assert_has(&text.succeeds().stdout, "it was not read in this range");

    assert_eq!(folder.report("--from 0 app.tap")["growth"], json!([]));
    assert_eq!(folder.report("app.tap")["growth"], Value::Null);
}

#[test]
fn exports_keep_to_the_range() {
    let folder = growing();
    let export = |options: &str| {
        let command = format!("export --from 1.4 --to 2.7 -o - app.tap --format {options}");
        folder.tapmalloc(&command).succeeds().stdout
    };
    for (cost, ending) in [
        ("grown", "+0xb 60\n"),
        ("allocated", "+0xb 760\n"),
        ("peak", "+0xa 5000\n"),
    ] {
        let stacks = export(&format!("folded --cost {cost}"));
        assert!(
            stacks.ends_with(ending) && stacks.lines().count() == 1,
            "{stacks}"
        );
    }
    let rows = export("csv");
    let operations: Vec<_> = rows
        .lines()
        .skip(1)
        .map(|row| row.split(',').nth(1).unwrap())
        .collect();
    assert_eq!(
        operations,
        [
            "HEAP_FREE",
            "HEAP_ALLOC",
            "HEAP_ALLOC",
            "HEAP_FREE",
            "HEAP_ALLOC"
        ]
    );
    let document: Value = serde_json::from_str(&export("json")).unwrap();
    assert_eq!(document["records"].as_array().unwrap().len(), 5);
}

#[test]
fn a_range_that_makes_no_sense_is_refused() {
    let folder = growing();
    for (arguments, message) in [
        ("report --from 2s --to 1s", "--to must be after --from"),
        (
            "report --from 1min",
            "after the end of app.tap, which lasts 3.00 s",
        ),
        (
            "export --format csv -o out --from 4",
            "after the end of app.tap",
        ),
        ("report --to soon", "expected a time such as 1.4s"),
        ("report --from=-1s", "expected a time"),
        ("report --to 1s --max-leaked 0", "cannot be used with"),
    ] {
        let outcome = folder.tapmalloc(&format!("{arguments} app.tap")).output();
        assert_eq!(outcome.status.code(), Some(2), "{outcome}");
        assert_has(&outcome.stderr, message);
    }
    assert!(!folder.0.join("out").exists());
}
