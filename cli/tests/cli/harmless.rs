//! The recorder leaves the program's signals, descriptors and files as they would be without it.

use std::fs;
use std::os::unix::process::ExitStatusExt;

use tapmalloc_harness::{Allocator, Run};

use crate::support::{COMMAND, Folder, assert_has, program, subject, total};

/// What `harmless.c` allocates in `churn` where it does so in one go.
const BLOCKS: i64 = 200_000;

/// A case of `harmless.c` with its arguments, recorded.
fn record(folder: &Folder, case: &str) -> Run {
    let program = program("harmless.c").flag("-ldl").compile();
    folder.record("--force", program).args(case.split(' '))
}

/// Runs `case`, and checks that `trace` has every block, unless the case skipped itself.
fn records_all(folder: &Folder, case: &str, trace: &str) {
    assert_eq!(record(folder, case).succeeds().stderr, "", "{case}");
    let report = folder.report(trace);
    if !report["notes"].to_string().contains("ends without exit") {
        assert_eq!(total(&report["calls"], "churn").1, BLOCKS, "{case}");
    }
}

#[test]
fn truncating_a_live_trace_stops_the_recording_and_not_the_program() {
    let folder = Folder::new();
    for case in [
        "truncated",
        "truncated at_exit",
        "truncated threads",
        "truncated handler",
        "truncated unhooked",
        "truncated in_handler",
        "truncated blocked",
        "truncated blocked handler threads",
        "truncated partly",
    ] {
        let stderr = record(&folder, case).succeeds().stderr;
        assert_has(&stderr, "app.tap has stopped: the file was truncated");
        assert_eq!(stderr.lines().count(), 1, "{case}");
    }
    assert_eq!(folder.report("app.tap")["incomplete"], true);
}

#[test]
fn a_file_that_takes_the_trace_s_place_keeps_its_header_and_length() {
    let folder = Folder::new();
    let stderr = record(&folder, "overwritten").succeeds().stderr;
    assert_has(&stderr, "truncated or overwritten");
    assert!(folder.read("app.tap") == [b'x'; 1 << 13]);
}

#[test]
fn the_program_s_own_bus_errors_reach_it() {
    let outcome = record(&Folder::new(), "own_bus_errors").output();
    assert_eq!(outcome.status.signal(), Some(libc::SIGBUS), "{outcome}");
    assert_eq!((&*outcome.stdout, &*outcome.stderr), ("last", ""));
}

#[test]
fn the_recording_follows_a_renamed_trace() {
    let folder = Folder::new();
    for case in ["renamed", "renamed threads"] {
        records_all(&folder, case, "old.tap");
    }
}

#[test]
fn a_worker_may_give_up_the_right_to_open_its_trace() {
    let folder = Folder::new();
    assert_eq!(record(&folder, "drops_privileges").succeeds().stderr, "");
    for trace in folder.traces() {
        assert_eq!(folder.report(&trace)["incomplete"], false);
    }
}

#[test]
fn no_descriptor_is_taken_from_under_another_thread() {
    let folder = Folder::new();
    for sandbox in [
        "",
        " no_close_range",
        " no_close_range no_unshare",
        " no_clone",
    ] {
        records_all(&folder, &format!("takes_no_descriptor{sandbox}"), "app.tap");
    }
    let counted = record(&folder, "takes_no_descriptor shmdt");
    counted
        .env("TAPMALLOC_PERF_COUNTER", "page_faults")
        .succeeds();
}

#[test]
fn a_file_that_another_thread_puts_on_our_descriptor_is_left_alone() {
    let folder = Folder::new();
    for sandbox in ["", " no_close_range no_unshare"] {
        records_all(&folder, &format!("replaced_descriptor{sandbox}"), "app.tap");
    }
}

#[test]
fn a_sandbox_may_refuse_the_unusual_calls() {
    let case = "sandboxed no_close_range no_unshare no_clone no_fallocate";
    records_all(&Folder::new(), case, "app.tap");
}

#[test]
fn a_message_that_cannot_be_written_raises_no_signal() {
    let folder = Folder::new();
    for target in ["pipe", "file"] {
        for mask in ["", " blocked", " blocked pending"] {
            record(&folder, &format!("dead_stderr {target}{mask}")).succeeds();
            assert_eq!(folder.report("app.tap")["incomplete"], true);
        }
    }
}

#[test]
fn the_command_s_own_message_does_not_keep_the_program_from_starting() {
    let folder = Folder::new();
    let unloadable = program("harmless.c").flags(["-static", "-w"]).compile();
    let run = folder.tapmalloc("run --").arg(&unloadable);
    assert_has(&run.arg("sandboxed").succeeds().stderr, "tapmalloc: ");
    folder.write("log", [b'x'; 2048]);
    let script = "ulimit -f 1; \"$0\" run -- \"$1\" sandboxed 2>>log";
    let run = folder.run("sh").args(["-c", script, COMMAND]);
    run.arg(unloadable).succeeds();
}

#[test]
fn threads_that_are_stopped_amid_an_event_hold_up_no_other() {
    records_all(&Folder::new(), "stopped_threads", "app.tap");
}

#[test]
fn a_relative_path_keeps_its_folder_across_cd_and_exec() {
    let folder = Folder::new();
    fs::create_dir(folder.0.join("elsewhere")).unwrap();
    let script = "cd elsewhere && exec \"$0\" after_exec";
    let run = folder.run("sh").args(["-c", script]).arg(subject());
    let run = run
        .on(Allocator::Tapmalloc)
        .env("TAPMALLOC_RECORD", "app.tap");
    assert_eq!(run.succeeds().stderr, "");
    assert_eq!(fs::read_dir(folder.0.join("elsewhere")).unwrap().count(), 0);
    assert_has(&folder.report("app.tap")["notes"].to_string(), "After exec");
}
