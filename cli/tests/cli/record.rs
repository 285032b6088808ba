//! Recording real processes: what is in the trace, and what happens to the program.

use std::collections::BTreeSet;
use std::os::unix::process::ExitStatusExt;

use serde_json::{Value, json};
use tapmalloc_harness::Allocator;

use crate::support::{Folder, amount, assert_has, site, subject, total};

#[test]
fn every_form_of_allocation_is_counted_and_libc_s_own_blocks_are_not_leaks() {
    let folder = Folder::new();
    let outcome = folder.record("", subject()).arg("totals").succeeds();
    assert_eq!(outcome.stderr, "");
    let report = folder.report("app.tap");
    assert_eq!(report["process"].to_string(), outcome.stdout.trim());
    assert_eq!(report["notes"], json!([]));
    assert_eq!(total(&report["calls"], "every_form"), (8_007_156, 6));
    assert_eq!(total(&report["peak"], "every_form"), (8_007_106, 5));
    assert_eq!(total(&report["temporary"], "churn").1, 1000);
    let summary = &report["summary"];
    assert_eq!(summary["leaked_bytes"], 77, "{:#}", report["leaks"]);
    assert!(summary["peak_rss_bytes"].as_u64().unwrap() > 500_000);

    let suppressed = summary["suppressed_bytes"].as_u64().unwrap();
    let unsuppressed = folder.report("--no-builtin-suppressions app.tap");
    assert!(suppressed >= 1024 && unsuppressed["summary"]["leaked_bytes"] == 77 + suppressed);

    let rows = folder.rows("app.tap");
    let zeroed = rows.iter().find(|row| row.size == 2000).unwrap();
    assert_eq!(
        (zeroed.flags, zeroed.thread.to_string().as_str()),
        (1, outcome.stdout.trim())
    );
    let large = rows.iter().find(|row| row.size == 8_000_000).unwrap();
    assert!(
        large.end - large.start > 100,
        "a call that maps memory takes time: {large:?}"
    );
}

#[test]
fn the_program_s_own_mappings_are_recorded() {
    let folder = Folder::new();
    let address = folder
        .record("", subject())
        .arg("mappings")
        .succeeds()
        .stdout;
    let rows = folder.rows("app.tap");
    let rows = rows
        .iter()
        .filter(|row| format!("{:#x}", row.address) == address && row.flags == 0);
    assert_eq!(
        rows.map(|row| (&*row.operation, row.size >> 16))
            .collect::<Vec<_>>(),
        [
            ("MAPPING_MAP", 3),
            ("MAPPING_DISCARD", 1),
            ("MAPPING_UNMAP", 3)
        ]
    );
}

#[test]
fn device_memory_is_recorded_with_its_type_and_stack_and_is_never_sampled() {
    let folder = Folder::new();
    for options in ["", "--force --sample 1G"] {
        folder.record(options, subject()).arg("devices").succeeds();
        let report = folder.report("app.tap");
        assert_eq!(total(&report["device_peak"], "use_devices"), (5600, 2));
        assert_eq!(total(&report["device_leaks"], "use_devices"), (600, 1));
        let rows = folder.rows("app.tap");
        let rows = rows.iter().filter(|row| row.agent != 0);
        assert_eq!(
            rows.map(|row| (&*row.operation, row.agent, row.size))
                .collect::<Vec<_>>(),
            [
                ("DEVICE_ALLOC", 1, 5000),
                ("DEVICE_ALLOC", 2, 600),
                ("DEVICE_FREE", 1, 0)
            ]
        );
        let tables = folder.tapmalloc("export --format json -o - app.tap");
        let tables: Value = serde_json::from_str(&tables.succeeds().stdout).unwrap();
        assert_eq!(
            tables["agents"].as_array().unwrap()[1..],
            [
                json!({"id": 1, "name": "software", "device": 3}),
                json!({"id": 2, "name": "fpga", "device": null})
            ]
        );
    }
}

#[test]
fn fork_and_exec_each_get_a_trace() {
    let folder = Folder::new();
    assert_eq!(
        folder.record("", subject()).arg("family").succeeds().stderr,
        ""
    );
    let leaks = |trace: String| total(&folder.report(&trace)["leaks"], "leak").0;
    assert_eq!(
        folder
            .traces()
            .into_iter()
            .map(leaks)
            .collect::<BTreeSet<_>>(),
        [3, 20, 21, 300].into()
    );

    let report = folder.report("app.tap");
    let next = format!(
        "After exec, this process has its own trace, app.{}.tap: subject after_exec",
        report["process"]
    );
    assert_has(&report["notes"].to_string(), &next);
}

#[test]
fn a_trace_reaches_the_last_event_however_the_process_ends() {
    let folder = Folder::new();
    for signal in [libc::SIGKILL, libc::SIGSEGV, libc::SIGTERM, 0] {
        let status = folder
            .record("--force", subject())
            .arg("killed")
            .env("SIGNAL", signal.to_string())
            .output()
            .status;
        assert_eq!(
            status.signal().or(status.code()),
            Some(if signal == 0 { 7 } else { signal })
        );
        let report = folder.report("app.tap");
        assert_eq!(amount(site(&report["leaks"], "leak")), (123, 1));
        assert_eq!(total(&report["calls"], "churn").1, 50_000);
        assert_has(&report["notes"].to_string(), "ends without exit");
    }
}

#[test]
fn blocks_that_pass_between_threads_stay_in_order() {
    let folder = Folder::new();
    let threads = folder
        .record("", subject())
        .arg("threads")
        .succeeds()
        .stdout;
    let rows = folder.rows("app.tap");
    for thread in threads.lines() {
        let thread = thread.parse::<u64>().unwrap();
        let count = |operation| {
            rows.iter()
                .filter(|row| row.thread == thread && row.operation == operation)
                .count()
        };
        assert!((25_000..=25_001).contains(&count("HEAP_ALLOC")) && count("HEAP_FREE") >= 24_996);
    }
    // A free that came too early or too late would leave a block behind, or be made up.
    assert_eq!(total(&folder.report("app.tap")["leaks"], "hand_over").1, 4);
    let json = folder
        .tapmalloc("export --format json -o - app.tap")
        .succeeds()
        .stdout;
    assert_eq!(json.matches("\"name\":\"worker\"").count(), 4);
}

#[test]
fn a_program_may_close_and_reuse_every_descriptor() {
    let folder = Folder::new();
    assert_eq!(
        folder
            .record("", subject())
            .arg("descriptors")
            .succeeds()
            .stderr,
        ""
    );
    let summary = &folder.report("app.tap")["summary"];
    assert_eq!(summary["temporary_allocations"], 100_000);
    assert!(folder.read("app.tap").len() as u64 <= 8 * summary["events"].as_u64().unwrap());
}

#[test]
fn a_file_that_cannot_grow_stops_the_recording_and_not_the_program() {
    let folder = Folder::new();
    let script = [
        "-c",
        "ulimit -f 400; exec \"$0\" record -o app.tap -- \"$1\" mixture",
        crate::support::COMMAND,
    ];
    folder.tapmalloc("run true").succeeds();
    let outcome = folder.run("sh").args(script).arg(subject()).succeeds();
    assert_eq!(
        (outcome.stdout.as_str(), outcome.stderr.lines().count()),
        ("done\n", 1)
    );
    assert_has(&outcome.stderr, "app.tap has stopped: File too large");
    let report = folder.report("app.tap");
    assert!(report["incomplete"] == true && report["summary"]["allocations"].as_u64() > Some(1000));
}

#[test]
fn sampled_totals_are_close_to_the_true_ones() {
    let folder = Folder::new();
    folder
        .record("--sample 4k", subject())
        .arg("mixture")
        .succeeds();
    let report = folder.report("app.tap");
    assert!(report["summary"]["events"].as_u64() < Some(200_000));
    // The fewest samples, 4,300, have a standard error of 1.4%.
    for (section, function, bytes, calls) in [
        ("calls", "churn", 60_800_000, 1_280_000),
        ("temporary", "churn", 60_800_000, 1_280_000),
        ("calls", "grow", 110_000_000, 200_000),
        ("leaks", "leak", 20_000_000, 20_000),
        ("leaks", "keep_large", 65_536_000, 1000),
    ] {
        let found = total(&report[section], function);
        let is_close = |found: i64, exact: i64| (found - exact).abs() < exact / 10;
        assert!(
            is_close(found.0, bytes) && is_close(found.1, calls),
            "{section} of {function}: {found:?}"
        );
    }
    assert_eq!(
        [
            total(&report["leaks"], "churn"),
            total(&report["leaks"], "grow")
        ],
        [(0, 0); 2]
    );
}

#[test]
fn sampling_keeps_what_resized_blocks_hold() {
    let folder = Folder::new();
    let run = folder.record("--sample 4k", subject());
    run.arg("resizes").succeeds();
    let report = folder.report("app.tap");
    let calls = total(&report["calls"], "resizes").1;
    assert!((90_000..110_000).contains(&calls), "{calls}");
    assert_eq!(total(&report["leaks"], "resizes"), (0, 0));
}

#[test]
fn an_existing_file_is_replaced_only_on_request() {
    let folder = Folder::new();
    folder.write("app.tap", "precious");
    let refused = folder.record("", "true").output();
    assert_eq!(refused.status.code(), Some(125));
    assert_has(&refused.stderr, "app.tap: it exists");
    assert_eq!(
        folder
            .record("--force", "no-such-program")
            .output()
            .status
            .code(),
        Some(127)
    );

    let preloaded = folder.run(subject()).arg("totals").on(Allocator::Tapmalloc);
    let outcome = preloaded.env("TAPMALLOC_RECORD", "app.tap").succeeds();
    let beside = format!("app.{}.tap", outcome.stdout.trim());
    assert_has(&outcome.stderr, "app.tap exists, so the trace goes to ");
    assert_has(&outcome.stderr, &beside);
    assert_eq!(folder.report(&beside)["summary"]["leaked_bytes"], 77);
    assert_eq!(folder.read("app.tap"), b"precious");
}

#[test]
fn a_path_that_cannot_be_written_is_named() {
    let folder = Folder::new();
    let refused = folder.tapmalloc("record -o absent/app.tap true").output();
    assert_has(
        &refused.stderr,
        "cannot record to absent/app.tap: No such file",
    );
    let preloaded = folder
        .run("true")
        .on(Allocator::Tapmalloc)
        .env("TAPMALLOC_RECORD", "absent/app.tap");
    assert_has(
        &preloaded.succeeds().stderr,
        "absent/app.tap: No such file or directory. The program runs",
    );
}
