//! No way for a process to end hides a leak or a crash.

use std::fs;

use super::{assert_ends, json, leaks, processes};
use crate::support::{Folder, program};

#[test]
fn the_frames_of_exit_are_no_roots_and_its_caller_s_are() {
    for level in ["-O0", "-O2"] {
        let subject = program("leaky_exit.c").flag(level).compile();
        for way in ["exit", "quick_exit", "_exit", "handler"] {
            let folder = Folder::new();
            let report = json(&leaks(&folder, "--json", &subject).arg(way));
            assert_eq!(report["summary"]["lost_bytes"], 100, "{level} {way}");
            let run = folder.record("", &subject).env("TAPMALLOC_LEAKS", "1");
            run.arg(way).succeeds();
            let report = folder.report("app.tap");
            assert_eq!(report["summary"]["lost_bytes"], 100, "{level} {way}");
        }
    }
}

#[test]
fn a_fork_that_dies_before_its_first_block_is_missed_aloud() {
    for case in ["early_death", "death_after_exec"] {
        let folder = Folder::new();
        let message = format!("{case}): it crashed or was killed");
        assert_ends(&leaks(&folder, "", processes()).arg(case), 125, &message);
        folder.record("", processes()).arg(case).succeeds();
        let verdict = folder.tapmalloc("report --max-leaked 1M app.tap");
        assert_ends(&verdict, 2, "when it crashed, was killed");
    }
}

#[test]
fn a_fork_that_only_ends_or_runs_a_program_passes_and_has_no_trace() {
    let folder = Folder::new();
    let report = json(&leaks(&folder, "--json", processes()).arg("idle_children"));
    assert_eq!(report["status"], 0, "{report:#}");
    folder
        .record("", processes())
        .arg("idle_children")
        .succeeds();
    assert_eq!(folder.traces().len(), 2);
    folder.tapmalloc("report --max-lost 0 app.tap").succeeds();
}

#[test]
fn a_fork_that_still_runs_is_missed_aloud_and_is_not_of_the_next_run() {
    let folder = Folder::new();
    folder.run("mkfifo").args(["go", "done"]).succeeds();
    let words = ["late_child", "go", "done"];
    let let_it_end = || {
        folder.write("go", "");
        fs::read(folder.0.join("done")).unwrap();
    };
    let run = leaks(&folder, "--wait 0", processes()).args(words);
    assert_ends(&run, 125, "it still runs");
    let_it_end();

    let verdict = folder.tapmalloc("report --max-lost 0 app.tap");
    folder.record("", processes()).args(words).succeeds();
    assert_ends(&verdict, 2, "went on running");
    folder
        .record("--force", processes())
        .arg("clean")
        .succeeds();
    let_it_end();
    assert_eq!(folder.traces().len(), 2);
    verdict.succeeds();
}
