//! The recorder under signals, forks, exiting threads, closing libraries and a full disk.

use std::path::PathBuf;

use serde_json::{Value, json};
use tapmalloc_harness::skip;

use crate::stacks::install_plugins;
use crate::support::{COMMAND, Folder, assert_has, program, subject, total};

fn hazards() -> PathBuf {
    program("hazards.c").flag("-ldl").compile()
}

/// The numbers that `case` prints, and the report of its first process.
fn record(folder: &Folder, case: &str) -> (Vec<i64>, Value) {
    let outcome = folder.record("", hazards()).arg(case).succeeds();
    assert_eq!(outcome.stderr, "");
    let words = outcome.stdout.split_whitespace();
    let numbers = words.map(|word| word.parse().unwrap()).collect();
    (numbers, folder.report("app.tap"))
}

#[test]
fn a_child_that_goes_back_into_the_recorder_leaves_its_parent_s_trace_alone() {
    let (printed, report) = record(&Folder::new(), "handler_forks");
    assert_eq!(total(&report["temporary"], "churn").1, printed[0]);
}

#[test]
fn a_signal_handler_s_mappings_are_recorded_amid_other_events() {
    let folder = Folder::new();
    let (printed, report) = record(&folder, "handler_maps");
    assert_eq!(total(&report["temporary"], "churn").1, printed[0]);
    let rows = folder.rows("app.tap");
    let mappings = rows.iter().filter(|row| row.size == 7 << 16);
    assert_eq!(mappings.count() as i64, 2 * printed[1]);
}

#[test]
fn threads_may_allocate_through_forks_and_the_exit() {
    let folder = Folder::new();
    record(&folder, "threads_run_on");
    assert_eq!(folder.traces().len(), 6);
    for trace in folder.traces() {
        assert_eq!(total(&folder.report(&trace)["leaks"], "leak"), (55, 1));
    }
}

#[test]
fn more_threads_than_lanes_are_recorded_to_their_last_destructor() {
    let (_, report) = record(&Folder::new(), "crowd");
    assert_eq!(total(&report["temporary"], "churn").1, 100 * 500);
}

#[test]
fn two_threads_open_and_close_libraries() {
    let folder = Folder::new();
    install_plugins(&folder);
    let (_, report) = record(&folder, "plugins_race");
    assert_eq!(total(&report["leaks"], "red"), (100 * 100, 100));
    assert_eq!(total(&report["leaks"], "tan"), (100 * 7, 100));
}

#[test]
fn the_recorder_fits_on_a_small_stack() {
    let (printed, _) = record(&Folder::new(), "small_stack");
    assert!(printed[0] < 8 << 10, "{printed:?}");
}

#[test]
fn a_user_with_many_groups_has_a_resident_set() {
    let (printed, report) = record(&Folder::new(), "many_groups");
    if printed != [1] {
        skip("many groups, since only root can join them");
    }
    assert!(report["summary"]["peak_rss_bytes"].as_u64() > Some(30_000_000));
}

#[test]
fn a_full_disk_stops_the_recording_and_not_the_program() {
    let folder = Folder::new();
    let in_namespace = |script: &str| {
        let script = format!("mkdir -p disk && mount -t tmpfs -o size=256k none disk && {script}");
        folder.run("unshare").args(["-rm", "sh", "-c", &script])
    };
    if !in_namespace("true").output().status.success() {
        return skip("a full disk, since a user namespace cannot mount here");
    }
    let script = "\"$0\" record -o disk/app.tap -- \"$1\" mixture && cp disk/app.tap .";
    let outcome = in_namespace(script).arg(COMMAND).arg(subject()).succeeds();
    assert_eq!(outcome.stdout, "done\n");
    assert_has(&outcome.stderr, "has stopped: No space left on device");
    assert_eq!(folder.report("app.tap")["incomplete"], json!(true));
}
