//! Suppressions match as LeakSanitizer's do, and the command writes its own.

use super::{assert_ends, json, leaks};
use crate::support::{Folder, assert_has, program};

/// The case `operators` loses 4 and 8 bytes from `new`, 40 from `new[]` and 50 from `malloc`. The block of
/// 8 leads to 60 from `calloc`.
const PATTERNS: [(&str, i64); 10] = [
    ("operator new", 112),
    ("operator new[]", 40),
    ("^operator new(unsigned long)$", 72),
    ("^malloc$", 50),
    ("__interceptor_calloc", 60),
    ("^int* make<int>()$", 4),
    ("^make<int>", 4),
    ("make<void", 68),
    ("^make_plain$", 50),
    ("realloc", 0),
];

#[test]
fn they_match_the_allocator_s_frame_a_return_type_and_what_a_block_leads_to() {
    let (folder, corpus) = (Folder::new(), program("corpus.cpp").compile());
    folder.record("", &corpus).arg("operators").succeeds();
    let whole = folder.report("app.tap");
    for (pattern, hidden) in PATTERNS {
        folder.write("one.supp", format!("leak:{pattern}\n"));
        let report =
            json(&leaks(&folder, "--json --suppressions one.supp", &corpus).arg("operators"));
        assert_eq!(report["suppressions"][0]["bytes"], hidden, "{pattern}");

        let summary = &folder.report("--suppressions one.supp app.tap")["summary"];
        let bytes = |key: &str| summary[key].as_i64().unwrap();
        assert_eq!(
            bytes("lost_bytes") + bytes("indirect_bytes"),
            162 - hidden,
            "{pattern}"
        );
        assert_eq!(
            whole["summary"]["leaked_bytes"],
            bytes("leaked_bytes") + hidden,
            "{pattern}"
        );
    }
}

#[test]
fn written_ones_cover_their_run_and_no_other_and_keep_what_was_there() {
    let (folder, corpus) = (Folder::new(), program("corpus.cpp").compile());
    folder.write("known.supp", "\u{feff}# Mine.\r\nleak:make_plain");
    let write = leaks(&folder, "--write-suppressions known.supp", &corpus).arg("operators");
    assert_ends(&write, 23, "lost 102 bytes");
    let written = String::from_utf8(folder.read("known.supp")).unwrap();
    assert!(
        written.starts_with("\u{feff}# Mine.\r\nleak:make_plain\n"),
        "{written}"
    );
    assert_has(&written, "\nleak:^int* make<int>()$\n");
    assert_ends(&write, 23, "lost 102 bytes");
    assert_eq!(folder.read("known.supp"), written.as_bytes());

    let checked = leaks(&folder, "--suppressions known.supp", &corpus);
    assert_eq!(checked.clone().arg("operators").succeeds().stderr, "");
    assert_ends(&checked.arg("shared_cycle"), 23, "lost 32 bytes");
}

#[test]
fn a_line_means_to_the_command_what_it_does_to_leaksanitizer() {
    let (folder, subject) = (
        Folder::new(),
        program("local_names.cpp").flag("-O0").compile(),
    );
    for (line, status, message) in [
        ("leak:^hidden$", 0, ""),
        ("  leak:hidden \t\r", 0, ""),
        ("leak:hidden # why", 23, "`#` is part of the pattern"),
        ("leak: hidden", 23, "the blank after `:`"),
        ("leak:", 0, "hides every leak"),
    ] {
        folder.write("one.supp", format!("# Known.\n{line}\n"));
        let run = leaks(&folder, "--suppressions one.supp", &subject).arg("hidden");
        assert_ends(&run, status, message);
    }
}

#[test]
fn written_ones_have_the_names_that_gcc_gives_local_functions() {
    let (folder, subject) = (
        Folder::new(),
        program("local_names.cpp").flag("-O0").compile(),
    );
    for (case, line) in [("hidden", "leak:^hidden$"), ("lambda", "leak:^outer(int)$")] {
        let write = leaks(&folder, "--write-suppressions new.supp", &subject).arg(case);
        assert_ends(&write, 23, "lost 10 bytes");
        assert_has(&String::from_utf8(folder.read("new.supp")).unwrap(), line);
    }
}
