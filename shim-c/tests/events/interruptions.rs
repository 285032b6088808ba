//! Forks and signals that come in the middle of something.

use tapmalloc_harness::{Run, is_musl, scratch};

use crate::{MODE, each_case, program};

const MODES: [&str; 2] = ["reloc", "patch"];

#[test]
fn a_child_can_use_events() {
    for mode in MODES {
        each_case(program("forks.c"), |run| run.env(MODE, mode));
    }
}

#[test]
fn dlclose_is_heard_without_the_loaders_lock() {
    for mode in MODES {
        each_case(program("closing.c"), |run| run.env(MODE, mode));
    }
}

#[test]
fn a_signal_handler_may_release_inside_malloc() {
    for mode in MODES {
        each_case(program("signals.c"), |run| run.env(MODE, mode));
    }
}

#[test]
fn the_log_and_the_recorder_bear_both() {
    for (file, case) in [
        ("signals.c", "signals_from_a_timer"),
        ("forks.c", "dlclose_needs_no_lock_that_another_thread_had"),
    ] {
        let trace = scratch(case).join("trace.tap");
        let run = Run::new(program(file).compile()).arg(case);
        let log = run.clone().env("TAPMALLOC_LOG", "events").succeeds().stderr;
        let releases = !(is_musl() && case.starts_with("dlclose"));
        assert!(!releases || log.contains("VM_UNMAPPED"), "{case}");
        let recorded = run.env("TAPMALLOC_RECORD", &trace).succeeds();
        assert!(recorded.stderr.is_empty() && trace.exists(), "{recorded}");
    }
}
