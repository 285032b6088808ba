//! Each case of the corpus loses just what it says, under the command and in a trace.

use std::path::{Path, PathBuf};

use serde_json::Value;
use tapmalloc_harness::Run;

use super::{json, leaks};
use crate::support::{Folder, program};

/// A name, and bytes and blocks: lost, and then lost indirectly.
type Case = (String, [u64; 4]);

fn cases(folder: &Folder, corpus: &Path) -> Vec<Case> {
    let case = |line: &str| {
        let mut words = line.split(' ');
        let name = words.next().unwrap().into();
        (
            name,
            [(); 4].map(|()| words.next().unwrap().parse().unwrap()),
        )
    };
    let cases = Vec::from_iter(folder.run(corpus).succeeds().stdout.lines().map(case));
    assert!(cases.len() > 5);
    cases
}

/// Has `shell` run them all, so that names are looked up once.
fn each(shell: Run, corpus: &Path, cases: &[Case]) -> Run {
    let shell = shell.args(["-c", "for name; do \"$0\" $name || exit; done"]);
    shell.arg(corpus).args(cases.iter().map(|(name, _)| name))
}

#[track_caller]
fn process<'a>(report: &'a Value, name: &str) -> &'a Value {
    let mut all = report["processes"].as_array().unwrap().iter();
    all.find(|it| it["command"][1] == name).unwrap()
}

#[track_caller]
fn assert_finds(run: Run, corpus: &Path, cases: &[Case]) {
    let report = json(&each(run, corpus, cases));
    assert_eq!(report["program_status"], 0);
    assert_eq!(report["summary"]["unseen_processes"], 0);
    for (name, expected) in cases {
        let found = process(&report, name);
        let keys = [
            "lost_bytes",
            "lost_blocks",
            "indirect_bytes",
            "indirect_blocks",
        ];
        assert_eq!(
            keys.map(|key| found[key].as_u64().unwrap()),
            *expected,
            "{found:#}"
        );
    }
}

/// Tests are mostly built without optimisation, and then every pointer passes through the stack.
fn unoptimised(name: &str) -> PathBuf {
    program(name).flag("-O0").compile()
}

#[test]
fn the_command_finds_exactly_what_each_case_loses() {
    let folder = Folder::new();
    for corpus in ["corpus.c", "corpus.cpp"].map(unoptimised) {
        let run = leaks(&folder, "--json --no-builtin-suppressions", "sh");
        assert_finds(run, &corpus, &cases(&folder, &corpus));
    }
}

#[test]
fn the_heap_s_other_instruments_change_nothing() {
    let (folder, corpus) = (Folder::new(), unoptimised("corpus.c"));
    let mut chosen = cases(&folder, &corpus);
    chosen.retain(|(name, _)| {
        ["stale", "churn", "function", "list"]
            .iter()
            .any(|it| name.contains(it))
    });
    for (variable, value) in [
        ("TAPMALLOC_CHECK", "1"),
        ("TAPMALLOC_GUARD_RATE", "1"),
        ("TAPMALLOC_PERTURB", "7"),
        ("TAPMALLOC_SAMPLE", "1k"),
    ] {
        assert_finds(
            leaks(&folder, "--json", "sh").env(variable, value),
            &corpus,
            &chosen,
        );
    }
}

/// The profile's unwinder has seen the address of an earlier block in about one run of twenty.
#[test]
fn the_profile_s_stacks_hide_no_leak() {
    let (folder, corpus) = (Folder::new(), unoptimised("corpus.c"));
    let mut chosen = cases(&folder, &corpus);
    chosen.retain(|(name, _)| name == "every_function");
    let run = leaks(&folder, "--json", "sh").env("TAPMALLOC_SAMPLE", "1k");
    let report = json(&each(run, &corpus, &vec![chosen[0].clone(); 100]));
    assert_eq!(report["summary"]["lost_bytes"], 100 * chosen[0].1[0]);
}

#[test]
fn a_scan_that_nobody_asked_for_finds_the_same_or_says_that_it_was_not_made() {
    let (folder, corpus) = (Folder::new(), program("corpus.c").compile());
    let mut cases = cases(&folder, &corpus);
    // Threads that run are not stopped, and large blocks are not cleared.
    let beyond = ["in_register", "busy_threads", "stale_"];
    cases.retain(|(name, _)| !beyond.iter().any(|it| name.starts_with(it)));
    each(folder.record("", "sh"), &corpus, &cases).succeeds();
    let name = corpus.file_name().unwrap().display();
    let report = folder.report(&format!(
        "--no-builtin-suppressions --process {name} app.tap"
    ));
    for (name, [lost, ..]) in &cases {
        let is_left_out = name.contains("thread") && !super::harmless::sees_sleepers();
        assert!(
            is_left_out || process(&report, name)["lost_bytes"] == *lost,
            "{name}"
        );
    }
}

#[test]
fn a_trace_has_exactly_what_each_case_loses() {
    for corpus in ["corpus.c", "corpus.cpp"].map(|name| program(name).compile()) {
        let folder = Folder::new();
        let cases = cases(&folder, &corpus);
        each(
            folder.record("", "sh").env("TAPMALLOC_LEAKS", "1"),
            &corpus,
            &cases,
        )
        .succeeds();
        let name = corpus.file_name().unwrap().display();
        let report = folder.report(&format!(
            "--no-builtin-suppressions --process {name} app.tap"
        ));
        for (name, [lost, _, indirect, _]) in &cases {
            let found = process(&report, name);
            assert_eq!(
                [&found["lost_bytes"], &found["indirect_bytes"]],
                [lost, indirect],
                "{name}"
            );
        }
        let figure = |key: &str| report["summary"][key].as_u64().unwrap();
        assert_eq!(
            figure("lost_allocations"),
            cases.iter().map(|it| it.1[1]).sum::<u64>()
        );
        assert_eq!(
            figure("leaked_bytes"),
            ["lost_bytes", "indirect_bytes", "reachable_bytes"]
                .map(figure)
                .iter()
                .sum::<u64>()
        );
    }
}
