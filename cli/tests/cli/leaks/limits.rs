//! The limits of `report` never pass on what was not seen.

use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::{fs, path::Path};

use tapmalloc_harness::skip;

use super::{assert_ends, processes};
use crate::support::{Folder, assert_has, program};

/// Records `words` in a folder that has no other traces.
fn record(folder: &Folder, options: &str, program: impl AsRef<Path>, words: &[&str]) {
    folder
        .traces()
        .iter()
        .for_each(|name| fs::remove_file(folder.0.join(name)).unwrap());
    _ = folder
        .record(options, program.as_ref())
        .args(words)
        .output();
}

#[track_caller]
fn assert_verdict(folder: &Folder, options: &str, status: i32, message: &str) {
    assert_ends(
        &folder.tapmalloc(&format!("report {options} app.tap")),
        status,
        message,
    );
}

#[test]
fn a_reachable_block_is_leaked_and_not_lost() {
    let folder = Folder::new();
    record(&folder, "", processes(), &["clean"]);
    assert_verdict(&folder, "--max-leaked 999", 1, "1,000 bytes leaked");
    assert_verdict(&folder, "--max-lost 0", 0, "");
    record(&folder, "", processes(), &["leak"]);
    assert_verdict(
        &folder,
        "--max-lost 99",
        1,
        "100 bytes lost, and --max-lost allows 99",
    );
    let text = folder.tapmalloc("report app.tap").succeeds().stdout;
    assert_has(&text, "== Lost ==\n\n100 B over 1 call from lose at");
    assert_has(&text, "\n  still reachable      0 B over 0 calls\n");

    let unscanned = folder
        .record("--force", processes())
        .arg("leak")
        .env("TAPMALLOC_LEAKS", "0");
    unscanned.succeeds();
    assert!(
        folder.report("app.tap")["summary"]
            .get("lost_bytes")
            .is_none()
    );
    assert_verdict(
        &folder,
        "--max-lost 1M",
        2,
        "was not scanned, since the leak check was off",
    );
    assert_verdict(&folder, "--max-leaked 100", 0, "");
}

#[test]
fn a_limit_covers_the_traces_of_children() {
    let (folder, subject) = (Folder::new(), processes());
    let subject = subject.to_str().unwrap();
    record(&folder, "", "timeout", &["100", subject, "leak"]);
    assert_verdict(&folder, "--max-lost 99", 1, "100 of them in process");
    assert_verdict(
        &folder,
        "--max-leaked 99",
        1,
        "leaky_processes leak), whose trace is app.",
    );
    assert_verdict(&folder, "--max-leaked 1M", 0, "");
    // A shell ends by `_exit`, and its children by `exec`.
    record(
        &folder,
        "",
        "sh",
        &["-c", "\"$0\" clean | cat; true", subject],
    );
    assert_verdict(&folder, "--max-leaked 10M", 0, "");
}

#[test]
fn what_may_hide_a_leak_gives_2_and_the_cause() {
    let (folder, subject) = (Folder::new(), processes());
    let with_own = program("leaky_processes.c")
        .source("cli/tests/programs/own_malloc.c")
        .compile();
    for (options, program, words, cause) in [
        ("", &subject, &["crash"][..], "crash) ends without exit"),
        (
            "",
            &subject,
            &["crash_in_child"],
            "crash_in_child) ends without exit",
        ),
        (
            "",
            &subject,
            &["spawn", subject.to_str().unwrap(), "leak"],
            "started 1 program with no trace",
        ),
        ("", &subject, &["early_death"], "1 forked child could not"),
        ("", &with_own, &["leak"], "has a malloc of its own"),
        (
            "--sample 4k",
            &with_own,
            &["leak"],
            "has a malloc of its own",
        ),
        (
            "--sample 1G",
            &subject,
            &["leak"],
            "its samples can show no limit under",
        ),
    ] {
        record(&folder, options, program, words);
        assert_verdict(&folder, "--max-leaked 1M", 2, cause);
        if program == &with_own {
            assert_has(
                &folder.report("app.tap")["notes"].to_string(),
                "a malloc of its own",
            );
        }
    }
    assert_verdict(&folder, "--max-leaked 100G", 0, "");
    assert_verdict(&folder, "--max-lost 100G", 2, "its trace is sampled");
    assert_verdict(
        &folder,
        "--diff app.tap --no-new-leaks",
        2,
        "on a sampled trace",
    );
}

#[test]
fn a_worker_that_drops_root_is_missed_aloud() {
    let folder = Folder::new();
    if folder.0.metadata().unwrap().uid() != 0 {
        return skip("only root can become another user");
    }
    fs::set_permissions(&folder.0, fs::Permissions::from_mode(0o700)).unwrap();
    record(&folder, "", processes(), &["drop_root"]);
    assert_verdict(
        &folder,
        "--max-leaked 1M",
        2,
        "1 forked child could not create a trace",
    );
}

#[test]
fn a_new_leak_does_not_hide_behind_a_fixed_one() {
    let folder = Folder::new();
    record(&folder, "", processes(), &["leak"]);
    fs::rename(folder.0.join("app.tap"), folder.0.join("old")).unwrap();
    record(&folder, "", processes(), &["other_leak"]);
    assert_verdict(&folder, "--diff old --max-leaked 0", 0, "");
    assert_verdict(
        &folder,
        "--diff old --no-new-leaks",
        1,
        "100 more bytes leaked from lose at",
    );
    assert_verdict(&folder, "--no-new-leaks", 2, "--diff");
    for case in ["leak", "fail"] {
        record(&folder, "", processes(), &[case]);
        assert_verdict(&folder, "--diff old --no-new-leaks", 0, "");
    }
}
