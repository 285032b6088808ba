//! A scan harms no correct program. One that comes unasked with a recording is left out where it might.

use std::fs;

use tapmalloc_harness::skip;

use super::{assert_ends, leaks};
use crate::support::{Folder, assert_has, program};

const BUSY: &str = "was not scanned, since one of its threads was not seen asleep";
const SANDBOX: &str = "it added a seccomp filter";

/// Whether this system shows where a sleeping thread is, and where its stack ends.
pub(super) fn sees_sleepers() -> bool {
    let call = fs::read_to_string("/proc/thread-self/syscall").unwrap_or_default();
    // An emulator shows the calls of its host.
    let read = if cfg!(target_arch = "x86_64") {
        "0 "
    } else {
        "63 "
    };
    cfg!(target_env = "gnu") && call.starts_with(read)
}

/// Records the case, which ends well and is either scanned or left out for `cause`.
#[track_caller]
fn assert_recorded(case: &str, cause: Option<&str>) {
    let (folder, subject) = (Folder::new(), program("fragile.c").compile());
    folder.record("", &subject).arg(case).succeeds();
    folder
        .tapmalloc("report --max-leaked 1G app.tap")
        .succeeds();
    let limit = folder.tapmalloc("report --max-lost 0 app.tap");
    if let Some(cause) = cause {
        let outcome = assert_ends(&limit, 2, cause);
        assert_has(&outcome.stderr, "TAPMALLOC_LEAKS=1");
    } else {
        limit.succeeds();
    }
}

#[track_caller]
fn assert_checked(case: &str) {
    let subject = program("fragile.c").compile();
    leaks(&Folder::new(), "", subject).arg(case).succeeds();
}

#[test]
fn no_thread_notices_the_last_scan() {
    if !sees_sleepers() {
        return skip("the system does not show where threads sleep");
    }
    for (case, cause) in [
        ("watchdog", None),
        ("watchdog_after_stop", None),
        ("small_alternate_stack", None),
        ("watchdog_of_nobody", Some(BUSY)),
        ("running_thread", Some(BUSY)),
        ("half_written", Some(BUSY)),
        ("small_fiber", Some(BUSY)),
    ] {
        assert_recorded(case, cause);
        assert_checked(case);
    }
    for _ in 0..5 {
        assert_checked("short_sleeps");
        let run = Folder::new();
        run.record("", program("fragile.c").compile())
            .arg("short_sleeps")
            .succeeds();
    }
}

#[test]
fn pages_that_cannot_be_read_are_left_alone() {
    for case in ["unserved_pages", "page_missing_from_fork"] {
        assert_recorded(case, None);
        assert_checked(case);
    }
}

#[test]
fn a_seccomp_filter_is_noticed_in_time() {
    let (folder, subject) = (Folder::new(), program("fragile.c").compile());
    let status = fs::read_to_string("/proc/self/status").unwrap();
    if !status.contains("Seccomp_filters:") || !sees_sleepers() {
        return skip("seccomp filters may be missing");
    }
    for case in ["filter_by_prctl", "filter_by_syscall"] {
        assert_recorded(case, Some(SANDBOX));
        let report = super::json(&leaks(&folder, "--json", &subject).arg(case));
        assert_eq!([&report["program_status"], &report["status"]], [0, 125]);
        assert_has(&report["processes"][0]["unseen"].to_string(), SANDBOX);
    }
    assert_recorded("filter_by_raw_call", Some(SANDBOX));
    assert_recorded("filter_of_one_call", Some(SANDBOX));
    let other = Folder::new();
    other
        .record("", &subject)
        .args(["filter_of_one_call", "ptrace"])
        .succeeds();
    assert!(other.report("app.tap")["summary"]["peak_rss_bytes"].as_u64() > Some(64 << 20));
    assert_checked("mild_filter");
    let forced = folder.record("", &subject).env("TAPMALLOC_LEAKS", "1");
    forced.arg("mild_filter").succeeds();
    folder.tapmalloc("report --max-lost 0 app.tap").succeeds();
}

#[test]
fn a_recording_does_no_work_for_memory_that_the_program_leaves_alone() {
    assert_recorded("fork_of_large_process", Some("short-lived fork"));
    assert_checked("fork_of_large_process");
    let (folder, subject) = (Folder::new(), program("fragile.c").compile());
    folder
        .record("", subject)
        .arg("large_blocks_stay_as_they_are")
        .succeeds();

    let release = fs::read_to_string("/proc/sys/kernel/osrelease").unwrap();
    let version = Vec::from_iter(release.split('.').map_while(|it| it.parse::<u32>().ok()));
    if version < vec![6, 7] || !sees_sleepers() {
        return skip("the kernel cannot search its page map");
    }
    assert_recorded("vast_mapping", None);
}
