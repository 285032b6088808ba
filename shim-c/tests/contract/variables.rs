//! glibc's variables, tunables and `mallopt` parameters, and the syntax of our own variables.

use std::fs::{self, Permissions};
use std::ops::RangeInclusive;
use std::os::unix::fs::{PermissionsExt, chown};

use tapmalloc_harness::{Allocator, Outcome, Run, is_other_libc, scratch};

use crate::support::{allocators, case, passes, program, skip};

/// One of glibc's settings, and the case that prints the figure it moves.
struct Setting {
    name: &'static str,
    parameter: i32,
    observer: &'static str,
}

impl Setting {
    /// Gives `value` in each of glibc's three ways, on both allocators, and then in ours against
    /// a contrary value in glibc's variable.
    #[track_caller]
    fn gives(&self, value: usize, contrary: usize, expected: RangeInclusive<usize>) {
        let (run, value) = (case("variables.c", self.observer), value.to_string());
        let (variable, short) = (
            format!("MALLOC_{}", self.name),
            self.name.trim_end_matches('_'),
        );
        let tunable = format!(
            "glibc.malloc.mxfast=64:glibc.malloc.{}={value}",
            short.to_lowercase()
        );
        let ways = [
            run.clone().env(&variable, &value),
            run.clone().env("GLIBC_TUNABLES", tunable),
            run.clone().arg(self.parameter.to_string()).arg(&value),
        ];
        let ours = run
            .env(format!("TAPMALLOC_{short}"), value)
            .env(variable, contrary.to_string());
        let runs = allocators().flat_map(|allocator| ways.clone().map(|way| way.on(allocator)));
        for run in runs.chain([ours.on(Allocator::Tapmalloc)]) {
            let outcome = passes(run).unwrap();
            let figure = outcome.stdout.parse().unwrap();
            assert!(
                expected.contains(&figure),
                "expected {expected:?}: {outcome}"
            );
        }
    }
}

fn setting(name: &'static str, parameter: i32, observer: &'static str) -> Setting {
    Setting {
        name,
        parameter,
        observer,
    }
}

const MIB: usize = 1 << 20;

#[test]
fn malloc_arena_max() {
    let arenas = setting("ARENA_MAX", libc::M_ARENA_MAX, "arenas");
    arenas.gives(1, 3, 1..=1);
    arenas.gives(3, 1, 2..=3);
}

#[test]
fn malloc_mmap_threshold() {
    let threshold = setting("MMAP_THRESHOLD_", libc::M_MMAP_THRESHOLD, "mapped_blocks");
    threshold.gives(16 * MIB, MIB, 10..=10);
    threshold.gives(MIB, 16 * MIB, 20..=20);
}

#[test]
fn malloc_mmap_max() {
    let most = setting("MMAP_MAX_", libc::M_MMAP_MAX, "mapped_blocks");
    most.gives(0, 3, 0..=0);
    most.gives(3, 0, 3..=3);
}

#[test]
fn malloc_trim_threshold() {
    let threshold = setting("TRIM_THRESHOLD_", libc::M_TRIM_THRESHOLD, "mebibytes_kept");
    threshold.gives(1024 * MIB, MIB, 64..=80);
    threshold.gives(MIB, 1024 * MIB, 0..=4);
}

#[test]
fn malloc_top_pad() {
    let pad = setting("TOP_PAD_", libc::M_TOP_PAD, "mebibytes_in_arenas");
    pad.gives(100 * MIB, 0, 100..=130);
    pad.gives(0, 100 * MIB, 8..=30);
}

#[test]
fn malloc_perturb() {
    let byte = setting("PERTURB_", libc::M_PERTURB, "perturbing_byte");
    byte.gives(165, 0, 165..=165);
    byte.gives(0, 165, 0..=0);
}

/// From 2.34 on, glibc honours this only with its debugging library preloaded.
#[test]
fn malloc_check() {
    let overflow = case("misuse.c", "overflow_into_the_next_block").arg("48");
    let ours = overflow.clone().on(Allocator::Tapmalloc);
    let runs = [overflow.preload("libc_malloc_debug.so.0"), ours.clone()];
    for run in runs.into_iter().skip(is_other_libc().into()) {
        for (name, value) in [
            ("MALLOC_CHECK_", "3"),
            ("GLIBC_TUNABLES", "glibc.malloc.check=3"),
        ] {
            let outcome = run.clone().env(name, value).output();
            assert!(outcome.aborted(), "{outcome}");
        }
    }
    ours.env("MALLOC_CHECK_", "3")
        .env("TAPMALLOC_CHECK", "0")
        .succeeds();
}

/// Prints 20 by default, and 10 with a threshold between 8 and 64 MiB.
fn mapped_blocks(name: &str, value: &str) -> Outcome {
    case("variables.c", "mapped_blocks")
        .on(Allocator::Tapmalloc)
        .env(name, value)
        .succeeds()
}

#[test]
fn sizes_take_units_in_any_case_and_blanks() {
    for size in ["16384k", "16M", " 16 MiB ", "16mib", "\t16777216\n"] {
        let outcome = mapped_blocks("TAPMALLOC_MMAP_THRESHOLD", size);
        assert!(
            outcome.stdout == "10" && outcome.stderr.is_empty(),
            "{outcome}"
        );
    }
}

#[test]
fn switches_take_words_in_any_case_and_blanks() {
    for (on, off) in [
        ("1", "0"),
        ("On", " OFF"),
        (" yes ", "no"),
        ("TRUE", "false"),
    ] {
        let outcome = mapped_blocks("TAPMALLOC_STATS", on);
        assert!(outcome.stderr.contains("in use"), "{outcome}");
        assert_eq!(mapped_blocks("TAPMALLOC_STATS", off).stderr, "");
    }
}

#[test]
fn empty_means_unset() {
    let run = case("variables.c", "mapped_blocks").on(Allocator::Tapmalloc);
    let run = run
        .env("TAPMALLOC_MMAP_MAX", "")
        .env("MALLOC_MMAP_MAX_", "3");
    assert_eq!(passes(run).unwrap().stdout, "3");
}

#[track_caller]
fn assert_one_line_with(outcome: &Outcome, words: [&str; 2]) {
    assert_eq!(outcome.stdout, "20", "the default holds");
    assert_eq!(outcome.stderr.lines().count(), 1, "{outcome}");
    assert!(
        words.iter().all(|word| outcome.stderr.contains(word)),
        "{outcome}"
    );
}

#[test]
fn a_bad_value_gets_one_line_and_the_default() {
    let outcome = mapped_blocks("TAPMALLOC_MMAP_THRESHOLD", "16 megs");
    assert_one_line_with(&outcome, ["TAPMALLOC_MMAP_THRESHOLD=16 megs", "64k"]);
}

#[test]
fn an_unknown_name_gets_one_line_with_the_choices() {
    let outcome = mapped_blocks("TAPMALLOC_MMAP_TRESHOLD", "16M");
    assert_one_line_with(
        &outcome,
        ["TAPMALLOC_MMAP_TRESHOLD", "TAPMALLOC_MMAP_THRESHOLD"],
    );
}

#[test]
fn no_variable_is_read_under_at_secure() {
    const NO_GROUP: u32 = 65534;
    let copy = scratch("at_secure").join("program");
    let builds = [
        program("variables.c"),
        program("variables.c").link_tapmalloc(),
    ];
    for build in builds.into_iter().skip(is_other_libc().into()) {
        // Copied by a child: a descriptor open for writing here could leak into a parallel test's
        // fork and make the file busy.
        Run::new("cp")
            .arg("--remove-destination")
            .arg(build.compile())
            .arg(&copy)
            .succeeds();
        if chown(&copy, None, Some(NO_GROUP)).is_err() {
            return skip("only root can give a program to another group");
        }
        let run = |case| {
            let run = Run::new(&copy).arg(case).env("MALLOC_MMAP_MAX_", "3");
            passes(run.env("TAPMALLOC_MMAP_MAX", "3")).map(|outcome| outcome.stdout)
        };
        assert_eq!(run("mapped_blocks").unwrap(), "3");
        fs::set_permissions(&copy, Permissions::from_mode(0o2710)).unwrap();
        let secure = run("mapped_blocks_when_secure");
        fs::remove_file(&copy).unwrap();
        assert!(secure.is_none_or(|mapped| mapped == "20"));
    }
}
