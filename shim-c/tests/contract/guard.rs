//! A stopped program says where, and `TAPMALLOC_GUARD` stops it at the faulty access.

use std::os::unix::process::ExitStatusExt;

use libc::{SIGABRT, SIGSEGV};
use tapmalloc_harness::{Allocator, Outcome, Run, static_library};

use crate::linking::build_package;
use crate::support::{case, passes, program};

const USE_AFTER_FREE: &str = "use after free";
const OVERFLOW: &str = "overflow past the end of a block";
const UNDERFLOW: &str = "underflow before the start of a block";
/// Of the report's stacks, for a block that is live and for one that is not.
const LIVE: [&str; 2] = ["peek", "make"];
const FREED: [&str; 3] = ["peek", "drop", "make"];

fn plain(name: &str) -> Run {
    case("guard.c", name).on(Allocator::Tapmalloc)
}

fn guarded(name: &str) -> Run {
    plain(name).env("TAPMALLOC_GUARD_RATE", "1")
}

/// For each stack in a report, the functions that `addr2line` finds at its frames in `module`.
fn stacks(outcome: &Outcome, module: &str) -> Vec<Vec<String>> {
    let functions = |stack: &str| {
        let frames = stack.lines().filter_map(|line| {
            let place = line.split(" (BuildId: ").next()?.split_once(" /")?.1;
            place
                .rsplit_once('+')
                .filter(|(path, _)| path.ends_with(module))
        });
        let (paths, addresses): (Vec<_>, Vec<_>) = frames.unzip();
        let Some(path) = paths.first() else {
            return Vec::new();
        };
        let run = Run::new("addr2line").args(["-fiC", "-e", &format!("/{path}")]);
        let names = run.args(addresses).succeeds().stdout;
        names.lines().step_by(2).map(str::to_owned).collect()
    };
    let stacks = outcome.stderr.split(" by thread ").skip(1);
    stacks.map(functions).collect()
}

/// Expects one report, of `fault`, whose stacks start in these functions.
#[track_caller]
fn assert_reports(outcome: &Outcome, fault: &str, innermost: &[&str]) {
    let is_named = outcome.stderr.starts_with(&format!("tapmalloc: {fault}"));
    assert!(
        is_named && outcome.stderr.matches("tapmalloc:").count() == 1,
        "{outcome}"
    );
    let stacks = stacks(outcome, "/guard");
    let found: Vec<_> = stacks
        .iter()
        .map(|it| it.first().map_or("", String::as_str))
        .collect();
    assert_eq!(found, innermost, "{outcome}");
}

#[track_caller]
fn assert_stops(run: &Run, signal: i32, fault: &str, innermost: &[&str]) -> String {
    let outcome = run.output();
    assert_eq!(outcome.status.signal(), Some(signal), "{outcome}");
    assert_reports(&outcome, fault, innermost);
    outcome.stderr
}

#[test]
fn any_fault_has_its_stack() {
    let outcome = plain("free_twice").output();
    assert!(outcome.aborted(), "{outcome}");
    assert_eq!(
        stacks(&outcome, "/guard")[0][..3],
        ["drop_again", "free_twice", "main"]
    );
    assert!(!outcome.stderr.contains("libtapmalloc"), "{outcome}");
}

#[test]
fn a_report_needs_little_stack() {
    // The loader's lazy binding would need more than is left.
    let run = plain("double_free_on_a_full_stack").env("LD_BIND_NOW", "1");
    assert_stops(&run, SIGABRT, "double free", &["drop_again"]);
}

#[test]
fn a_symbolizer_that_fails_costs_only_the_names() {
    for symbolizer in ["/no/such/file", "/bin/false", "/bin/true"] {
        for name in ["free_twice", "double_free_with_children_ignored"] {
            let run = plain(name).env("TAPMALLOC_SYMBOLIZER", symbolizer);
            assert_stops(&run, SIGABRT, "double free", &["drop_again"]);
        }
    }
}

#[test]
fn no_thread_exits_with_success_during_a_report() {
    let outcome = plain("exit_during_a_report")
        .env("TAPMALLOC_SYMBOLIZER", "/bin/true")
        .output();
    assert!(outcome.aborted(), "{outcome}");
}

#[test]
fn a_faulty_access_is_stopped_with_the_blocks_stacks() {
    for size in ["48", "4000", "65536"] {
        let commit = |name| guarded(name).arg(size);
        let report = assert_stops(&commit("read_after_free"), SIGSEGV, USE_AFTER_FREE, &FREED);
        assert!(
            report.contains(&format!("is 8 bytes into the {size}-byte block")),
            "{report}"
        );
        let report = assert_stops(&commit("read_past_the_end"), SIGSEGV, OVERFLOW, &LIVE);
        assert!(report.contains("is 0 bytes after the"), "{report}");
        let at_start = commit("read_before_the_start").env("TAPMALLOC_GUARD_SIDE", "start");
        let report = assert_stops(&at_start, SIGSEGV, UNDERFLOW, &LIVE);
        assert!(report.contains("is 1 byte before the"), "{report}");
    }
    let moved = guarded("read_after_realloc").arg("48");
    assert_stops(
        &moved,
        SIGSEGV,
        USE_AFTER_FREE,
        &["peek", "read_after_realloc", "make"],
    );
    let write = guarded("write_after_free").arg("48");
    let report = assert_stops(&write, SIGSEGV, USE_AFTER_FREE, &["poke", "drop", "make"]);
    assert!(!report.contains("by a read"), "{report}");
}

#[test]
fn a_write_beside_a_block_is_found_when_it_is_freed() {
    for (name, fault) in [
        ("write_past_the_end", OVERFLOW),
        ("write_before_the_start", UNDERFLOW),
    ] {
        assert_stops(&guarded(name).arg("41"), SIGABRT, fault, &["drop", "make"]);
    }
}

#[test]
fn a_bad_free_is_stopped_with_the_blocks_stacks() {
    let twice = guarded("double_free").arg("48");
    assert_stops(
        &twice,
        SIGABRT,
        "double free",
        &["drop_again", "drop", "make"],
    );
    let inside = guarded("interior_free").arg("48");
    assert_stops(&inside, SIGABRT, "invalid pointer", &["drop_again", "make"]);
}

#[test]
fn the_default_sample_reaches_calls_that_the_cache_serves() {
    let run = plain("rare_bug_in_a_hot_loop").env("TAPMALLOC_GUARD", "1");
    assert_stops(&run, SIGSEGV, USE_AFTER_FREE, &FREED);
}

#[test]
fn blocks_that_live_for_good_leave_room_for_others() {
    let run = plain("bug_after_a_large_heap_was_built").env("TAPMALLOC_GUARD_RATE", "300");
    assert_stops(&run, SIGSEGV, USE_AFTER_FREE, &FREED);
}

#[test]
fn about_one_block_in_the_rate_is_guarded() {
    let count = |run: Run| -> f64 { passes(run).unwrap().stdout.trim().parse().unwrap() };
    for (rate, live) in [(200, "1"), (2000, "1"), (2000, "100"), (2000, "100000")] {
        let run = plain("count_guarded")
            .arg(live)
            .env("TAPMALLOC_GUARD_RATE", rate.to_string());
        let share = count(run) * f64::from(rate) / 1e6;
        assert!(
            (0.5..2.0).contains(&share),
            "{share} at {rate}, with {live} live"
        );
    }
    assert_eq!(
        count(
            guarded("count_guarded")
                .arg("1")
                .env("TAPMALLOC_GUARD", "0")
        ),
        0.0
    );
}

#[test]
fn memory_and_mappings_are_bounded_and_a_full_pool_says_so() {
    let outcome = guarded("the_pool_is_bounded")
        .env("TAPMALLOC_GUARD_BLOCKS", "64")
        .succeeds();
    assert_eq!(
        outcome
            .stderr
            .matches("some blocks are not guarded")
            .count(),
        1,
        "{outcome}"
    );
}

#[test]
fn subscribers_hear_that_a_freed_blocks_page_is_gone() {
    let outcome = guarded("read_after_free")
        .arg("48")
        .env("TAPMALLOC_LOG", "events")
        .output();
    let (events, report) = outcome.stderr.split_once(USE_AFTER_FREE).unwrap();
    let (_, address) = report.lines().next().unwrap().split_once(": ").unwrap();
    // All but its last three digits.
    let page = &address[..address.len() - 3];
    assert!(
        events.contains(&format!("VM_UNMAPPED address={page}000")),
        "{outcome}"
    );
}

#[test]
fn old_stacks_make_way_for_new_ones() {
    let run = guarded("bug_after_more_stacks_than_are_kept").env("TAPMALLOC_GUARD_BLOCKS", "16");
    let report = assert_stops(&run, SIGSEGV, USE_AFTER_FREE, &["peek", "drop", ""]);
    assert!(report.contains("its stack was not kept"), "{report}");
}

#[test]
fn a_correct_program_is_left_alone() {
    let run = |rounds| plain("threads_and_forks").arg(rounds);
    passes(run("20000").env("TAPMALLOC_GUARD_RATE", "300"));
    let every = run("1000").env("TAPMALLOC_GUARD_RATE", "1");
    passes(every.clone());
    passes(
        every
            .env("TAPMALLOC_CHECK", "1")
            .env("TAPMALLOC_PERTURB", "9"),
    );
}

#[test]
fn the_programs_handler_gets_its_own_faults_and_ours_after_the_report() {
    for name in [
        "handler_from_sigaction",
        "handler_in_a_child",
        "handler_from_a_system_call",
        "handler_that_is_put_back",
        "handler_that_goes_on_elsewhere",
    ] {
        let outcome = guarded(name).output();
        assert_eq!(outcome.status.code(), Some(42), "{outcome}");
        assert_reports(&outcome, USE_AFTER_FREE, &FREED);
    }
    assert_stops(
        &guarded("handler_that_returns"),
        SIGSEGV,
        USE_AFTER_FREE,
        &FREED,
    );
}

#[test]
fn other_faults_go_where_they_would_have() {
    let overflow = guarded("handler_on_an_alternate_stack").output();
    assert!(
        overflow.status.code() == Some(42) && overflow.stderr.is_empty(),
        "{overflow}"
    );
    let null = guarded("null_pointer").output();
    assert!(
        null.status.signal() == Some(SIGSEGV) && null.stderr.is_empty(),
        "{null}"
    );
}

#[test]
fn a_static_program_is_guarded_too() {
    let built = program("guard.c").flags(["-static", "-Wl,--eh-frame-hdr,--build-id"]);
    let run = Run::new(built.flag(static_library()).compile()).env("TAPMALLOC_GUARD_RATE", "1");
    let outcome = run.arg("handler_from_a_system_call").output();
    assert_eq!(outcome.status.code(), Some(42), "{outcome}");
    assert!(outcome.stderr.contains(USE_AFTER_FREE), "{outcome}");
    let stacks = stacks(&outcome, "/guard");
    let has_own = |(stack, name): (&Vec<String>, &str)| stack.iter().any(|it| it == name);
    assert_eq!(
        stacks.iter().zip(FREED).filter(|&it| has_own(it)).count(),
        3,
        "{outcome}"
    );
}

#[test]
fn a_rust_program_is_guarded_and_still_names_a_stack_overflow() {
    let program = build_package("bugs", "bugs.rs", "[[bin]]", &[]).join("bugs");
    // Under the library there are two heaps, and each has its guarded blocks.
    for (allocator, rate) in Allocator::BOTH
        .into_iter()
        .flat_map(|it| [(it, "1"), (it, "5000")])
    {
        let run = Run::new(&program)
            .on(allocator)
            .env("TAPMALLOC_GUARD_RATE", rate);
        let outcome = run.clone().arg("use-after-free").output();
        assert_eq!(outcome.status.signal(), Some(SIGSEGV), "{outcome}");
        let stacks = stacks(&outcome, "/bugs");
        assert_eq!(stacks.len(), 3, "{outcome}");
        for (stack, name) in stacks.iter().zip(["peek", "release", "make"]) {
            assert!(
                stack.iter().any(|it| it.ends_with(name)),
                "{name}: {stack:?}"
            );
        }
        let outcome = run.clone().arg("stack-overflow").output();
        assert!(
            outcome.stderr.contains("has overflowed its stack"),
            "{outcome}"
        );
        passes(run.arg("none"));
    }
}
