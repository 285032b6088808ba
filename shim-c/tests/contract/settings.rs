//! Settings from a C program's code: its own defaults, and the calls.

use tapmalloc_harness::{Allocator, Build, Run, static_library};

use crate::support::{case, passes, program};

fn defaults(build: Build) -> Run {
    Run::new(build.compile()).arg("defaults")
}

#[test]
fn defaults_hold_from_the_first_block_and_variables_override_them() {
    let plain = program("settings.c");
    let linked = plain.clone().flag("-DLINKS_TAPMALLOC");
    let lean = ["-O2", "-flto", "-fdata-sections", "-Wl,--gc-sections", "-s"];
    for run in [
        defaults(plain.clone()).on(Allocator::Tapmalloc),
        defaults(plain.flags(lean)).on(Allocator::Tapmalloc),
        defaults(linked.clone().link_tapmalloc()),
        defaults(linked.flag("-static").flag(static_library())),
    ] {
        assert_eq!(passes(run.clone()).unwrap().stdout, "0x5a 0");
        let run = run.env("TAPMALLOC_PERTURB", "0x33");
        let run = run.env("MALLOC_MMAP_THRESHOLD_", "1048576");
        assert_eq!(passes(run).unwrap().stdout, "0x33 3");
    }
}

#[test]
fn a_program_with_defaults_runs_without_the_library() {
    passes(case("settings.c", "defaults"));
}

#[test]
fn each_mistaken_default_gets_one_line_and_the_rest_hold() {
    let run = defaults(program("settings.c").flag("-DMISTAKES"));
    let outcome = run.on(Allocator::Tapmalloc).succeeds();
    assert_eq!(outcome.stdout, "0x5a 0");
    assert_eq!(outcome.stderr.lines().count(), 2, "{outcome}");
    for mistake in ["chek is not a setting", "mmap_max=many is ignored"] {
        let line = format!("in the program's defaults, {mistake}");
        assert!(outcome.stderr.contains(&line), "{outcome}");
    }
}

#[test]
fn calls_change_and_read_settings() {
    let run = case("settings.c", "changes").on(Allocator::Tapmalloc);
    passes(run.env("TAPMALLOC_PERTURB", "1"));
}

#[test]
fn the_background_thread_comes_and_goes() {
    passes(case("settings.c", "background").on(Allocator::Tapmalloc));
}
