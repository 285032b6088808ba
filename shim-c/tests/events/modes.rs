//! `TAPMALLOC_MMAP_HOOK_MODE`, `TAPMALLOC_LOG`, and what the health check makes of each setting.

use std::path::Path;

use tapmalloc_harness::{Allocator, Build, Run, is_musl, static_library};

use crate::MODE;
use crate::glibc::has_process_madvise;

const HEALTH: &str = "shim-c/examples/health.c";

/// The routes that were seen, and the whole report.
fn health(program: &Path, mode: &str) -> (Vec<String>, String) {
    let report = Run::new(program).env(MODE, mode).succeeds().stdout;
    let seen = report.lines().filter_map(|line| line.strip_suffix(" seen"));
    (seen.map(|name| name.trim().to_owned()).collect(), report)
}

#[test]
fn the_health_check_finds_what_reloc_promises() {
    let program = Build::program(HEALTH).link_tapmalloc().compile();
    let (seen, report) = health(&program, " Reloc ");
    let promised = "heap free mmap mmap64 munmap mremap madvise process_madvise shmat shmdt sbrk \
                    brk syscall dlclose later_loads";
    let promised = match has_process_madvise() {
        true => promised.to_owned(),
        false => promised.replace("process_madvise ", ""),
    };
    let promised = match is_musl() {
        true => promised.replace("dlclose ", ""),
        false => promised,
    };
    assert_eq!(seen.join(" "), promised, "{report}");
    assert!(report.contains("only patch mode sees"), "{report}");
}

#[test]
fn with_hooks_off_only_the_heap_is_seen() {
    let program = Build::program(HEALTH).link_tapmalloc().compile();
    let (seen, report) = health(&program, "none");
    assert_eq!(seen, ["heap", "free"], "{report}");
    assert!(
        report.contains("munmap           hooks are off"),
        "{report}"
    );
}

#[test]
fn a_static_executable_hears_the_heap_and_is_told_why_no_more() {
    let build = Build::program(HEALTH).flag(static_library());
    let program = build.flag("-static").compile();
    let (seen, report) = health(&program, "");
    assert_eq!(seen, ["heap", "free"], "{report}");
    let answer = report.lines().next().unwrap();
    assert!(
        answer.contains("unavailable") && answer.contains("link it dynamically"),
        "{report}"
    );

    let outcome = Run::new(&program).env(MODE, "reloc").succeeds();
    assert_eq!(outcome.stderr.lines().count(), 1, "{outcome}");
    assert!(
        outcome.stderr.contains(MODE) && outcome.stderr.contains("link it dynamically"),
        "{outcome}"
    );
}

#[test]
fn a_bad_mode_gets_one_line_that_names_the_choices() {
    let run = Run::new("true").on(Allocator::Tapmalloc);
    let outcome = run.env(MODE, "got").succeeds();
    assert_eq!(outcome.stderr.lines().count(), 1, "{outcome}");
    for word in [MODE, "got", "none", "reloc", "patch"] {
        assert!(outcome.stderr.contains(word), "{outcome}");
    }
}

#[test]
fn the_log_shows_an_unmodified_programs_mappings() {
    let script = "import mmap; mmap.mmap(-1, 77 << 16).close(); bytearray(1 << 27)";
    let python = Run::new("/usr/bin/python3")
        .args(["-c", script])
        .on(Allocator::Tapmalloc);
    for (mode, foreign) in [("reloc", 1), ("", 1), ("none", 0)] {
        let outcome = python
            .clone()
            .env(MODE, mode)
            .env("TAPMALLOC_LOG", "events")
            .succeeds();
        for (kind, cause) in [("VM_MAPPED", "MMAP"), ("VM_UNMAPPED", "MUNMAP")] {
            let start = format!("tapmalloc: {kind} address=0x");
            let lines = outcome
                .stderr
                .lines()
                .filter(|line| line.starts_with(&start));
            let count = |end: String| lines.clone().filter(|line| line.ends_with(&end)).count();
            assert_eq!(
                count(format!("size={} cause={cause}", 77 << 16)),
                foreign,
                "{outcome}"
            );
            assert!(count(format!("cause={cause} flags=HEAP")) > 0, "{outcome}");
        }
    }
}
