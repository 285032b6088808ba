//! The report of a stopped program has names and lines under the command, or afterwards.

use std::fs;
use std::path::PathBuf;

use tapmalloc_harness::{Build, Run};

use crate::support::{Folder, assert_has};

const SOURCE: &str = "shim-c/tests/contract/programs/guard.c";

fn buggy() -> PathBuf {
    Build::program(SOURCE).compile()
}

/// Expects the stack under `heading` to start in `function`, at a line that holds `code`.
#[track_caller]
fn assert_stack(report: &str, heading: &str, function: &str, code: &str) {
    let stack = report.split_once(&format!("  {heading} by"));
    let first = stack
        .and_then(|(_, stack)| stack.lines().nth(1))
        .unwrap_or_default();
    assert!(first.contains(&format!("#0 {function} at ")), "{report}");
    let (_, place) = first.split_once("guard.c:").unwrap();
    let line: usize = place.split(' ').next().unwrap().parse().unwrap();
    let source = fs::read_to_string(tapmalloc_harness::root().join(SOURCE)).unwrap();
    assert_has(source.lines().nth(line - 1).unwrap(), code);
}

fn report(run: Run) -> String {
    let outcome = run.output();
    assert!(
        !outcome.status.success() && outcome.stdout.is_empty(),
        "{outcome}"
    );
    assert_eq!(
        outcome.stderr.matches("found by thread").count(),
        1,
        "{outcome}"
    );
    outcome.stderr
}

#[test]
fn run_names_the_three_stacks_of_a_guarded_block() {
    let run = Folder::new()
        .tapmalloc("run --")
        .arg(buggy())
        .args(["read_after_free", "48"]);
    let report = report(run.env("TAPMALLOC_GUARD_RATE", "1"));
    assert_stack(&report, "found", "peek", "*place");
    assert_stack(&report, "freed", "drop", "free(block)");
    assert_stack(&report, "allocated", "make", "malloc(size)");
}

#[test]
fn a_child_has_names_whatever_it_did_to_its_descriptors_and_signals() {
    let script = "\"$0\" double_free_with_children_ignored; exit";
    let run = Folder::new()
        .tapmalloc("run -- sh -c")
        .arg(script)
        .arg(buggy());
    assert_stack(&report(run), "found", "drop_again", "free(block)");
}

#[test]
fn record_knows_who_allocated_any_block() {
    let report = report(Folder::new().record("", buggy()).arg("free_twice"));
    assert_stack(&report, "found", "drop_again", "free(block)");
    assert_has(&report, "is 0 bytes into the 48-byte block");
    assert_has(&report, "freed by thread");
    assert_stack(&report, "allocated", "make", "malloc(size)");
}

#[test]
fn leaks_knows_who_allocated_any_block() {
    let report = report(
        Folder::new()
            .tapmalloc("leaks --")
            .arg(buggy())
            .arg("free_twice"),
    );
    assert_stack(&report, "found", "drop_again", "free(block)");
    assert_stack(&report, "allocated", "make", "malloc(size)");
}

#[test]
fn a_log_is_named_afterwards_by_the_same_build_only() {
    let folder = Folder::new();
    let run = folder
        .tapmalloc("run -- env -u TAPMALLOC_SYMBOLIZER")
        .arg(buggy());
    let raw = report(run.arg("free_twice"));
    assert!(!raw.contains("drop_again"), "{raw}");
    let lines = raw.lines().map(|line| format!("app[7]: {line}\r\n"));
    let log = format!("\u{feff}start\r\n{}end\r\n", String::from_iter(lines));
    folder.write("app.log", &log);
    let named = folder.tapmalloc("symbolize app.log").succeeds().stdout;
    assert_stack(&named, "found", "drop_again", "free(block)");
    assert!(named.starts_with("\u{feff}start\r\n") && named.ends_with("\nend\r\n"));
    assert_has(&named, "\napp[7]:     #1 free_twice at ");

    folder.write("other.log", log.replace("(BuildId: ", "(BuildId: 00"));
    let other = folder.tapmalloc("symbolize other.log").succeeds();
    assert!(!other.stdout.contains("drop_again"), "{other}");
    assert_has(&other.stderr, "/guard with build id 00");
    let absent = folder.tapmalloc("symbolize absent.log").output();
    assert_eq!(absent.status.code(), Some(2));
    assert_has(&absent.stderr, "cannot read absent.log");
}
