//! Misuse is stopped: a line that names the fault and the address, its stack, and then `abort`.

use std::env;
use std::os::unix::process::ExitStatusExt;

use tapmalloc_harness::{Allocator, Outcome, Run, is_other_libc};

use crate::support::{case, passes, program};

/// A block of a slab, one that a thread caches, a plain chunk and a direct map.
const SIZES: [usize; 4] = [48, 4000, 100_000, 8_000_000];
const SMALL: usize = SIZES[0];
const CHUNK: usize = SIZES[2];
const MAPPED: usize = SIZES[3];

fn commit(name: &str, size: usize) -> Run {
    case("misuse.c", name).arg(size.to_string())
}

#[track_caller]
fn assert_stopped(run: Run) {
    let outcome = run.on(Allocator::Tapmalloc).output();
    assert!(outcome.aborted(), "not stopped: {outcome}");
    let report = outcome.stderr.split_once("\n  found by thread ");
    let report = report.and_then(|(first, _)| first.strip_prefix("tapmalloc: "));
    let (fault, address) = report
        .and_then(|report| report.rsplit_once(": "))
        .unwrap_or_default();
    assert!(!fault.is_empty() && !fault.contains('\n'), "{outcome}");
    let mut involved = outcome.stdout.lines();
    assert!(
        involved.any(|line| line == address.trim_end()),
        "wrong address: {outcome}"
    );
}

/// Checks that the fault is stopped at the sizes `by_default`, and with `TAPMALLOC_CHECK` at the
/// sizes `when_checking`.
#[track_caller]
fn check(name: &str, by_default: &[usize], when_checking: &[usize]) {
    for &size in by_default {
        assert_stopped(commit(name, size));
    }
    for &size in when_checking {
        assert_stopped(commit(name, size).env("TAPMALLOC_CHECK", "1"));
    }
}

/// As [`check`], for a fault that glibc does not survive either. Which signal ends it there
/// depends on the heap's random address.
#[track_caller]
fn check_beside_glibc(name: &str, by_default: &[usize], when_checking: &[usize]) {
    if !is_other_libc() {
        let outcome = commit(name, SMALL).output();
        assert!(outcome.status.signal().is_some(), "{outcome}");
    }
    check(name, by_default, when_checking);
}

cases!(|name| check_beside_glibc(name, &SIZES, &SIZES) =>
    double_free_at_once, free_of_a_stack_address, free_of_a_global_address,
);

cases!(|name| check_beside_glibc(name, &[CHUNK, MAPPED], &SIZES) =>
    double_free_with_frees_between, free_of_an_interior_pointer, realloc_of_a_freed_block,
);

// A freed direct map is gone, so the kernel stops these itself.
cases!(|name| check_beside_glibc(name, &[], &SIZES[..3]) =>
    junk_written_into_a_freed_block, pointer_written_into_a_freed_block,
);

cases!(|name| check_beside_glibc(name, &[CHUNK], &SIZES) => overflow_into_the_next_block);

cases!(|name| check(name, &[], &SIZES) => wrong_size_to_free_sized);

#[test]
fn no_misuse() {
    for size in SIZES {
        let run = commit("no_misuse", size);
        passes(run.clone());
        passes(run.clone().on(Allocator::Tapmalloc));
        passes(run.on(Allocator::Tapmalloc).env("TAPMALLOC_CHECK", "1"));
    }
}

/// Twenty runs, since some checks depend on the random address of the heap. "Stopped" means that
/// none survives and most abort; "missed", that some survive.
fn verdict(run: &Run) -> &'static str {
    let outcomes: Vec<_> = (0..20).map(|_| run.output()).collect();
    let count = |ending: fn(&Outcome) -> bool| outcomes.iter().filter(|&run| ending(run)).count();
    match (count(Outcome::aborted), count(|run| run.status.success())) {
        (11.., 0) => "stopped",
        (_, 0) => "crashes",
        _ => "missed",
    }
}

/// Prints the table in `docs/compatibility.md`, with a column for each library in `PEERS`.
#[test]
#[ignore = "a measurement"]
fn table() {
    let peers = env::var("PEERS").unwrap_or_default();
    let listing = Run::new(program("misuse.c").compile()).output().stdout;
    for size in SIZES {
        println!("\n| {size} bytes | tapmalloc | `TAPMALLOC_CHECK=1` | glibc | {peers} |");
        for name in listing.lines() {
            let glibc = commit(name, size);
            let ours = glibc.clone().on(Allocator::Tapmalloc);
            let mut runs = vec![
                ours.clone(),
                ours.env("TAPMALLOC_CHECK", "1"),
                glibc.clone(),
            ];
            runs.extend(
                peers
                    .split_whitespace()
                    .map(|peer| glibc.clone().preload(peer)),
            );
            let verdicts: Vec<_> = runs.iter().map(verdict).collect();
            if name == "no_misuse" {
                runs.into_iter().for_each(|run| drop(passes(run)));
            } else {
                println!("| {} | {} |", name.replace('_', " "), verdicts.join(" | "));
            }
        }
    }
}
