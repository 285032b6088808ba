//! Each route under our hooks and UCM's together, in every pair of modes and in both orders.

use tapmalloc_harness::{Allocator, Build, Run, shared_library};

use crate::{MODE, UCM_MODE, UCX, source};

/// Whether we heard, and whether UCM did.
fn heard(run: Run) -> [bool; 2] {
    let output = run.succeeds().stdout;
    let verdicts = output.lines().last().and_then(|line| line.split_once(' '));
    <[&str; 2]>::from(verdicts.expect("two verdicts")).map(|it| it == "yes")
}

/// Of the glibc that programs run on, which may be older than the one that they are built with.
fn glibc_minor_version() -> u32 {
    let version = Run::new("getconf")
        .arg("GNU_LIBC_VERSION")
        .succeeds()
        .stdout;
    version.trim().split('.').nth(1).unwrap().parse().unwrap()
}

/// The routes that each side hears of alone, and not beside the other.
fn losses(mode: &str, ucm_mode: &str, we_are_first: bool) -> [Vec<String>; 2] {
    let lack = (glibc_minor_version() < 36).then_some("-DLIBC_LACKS_PROCESS_MADVISE");
    let program = Build::program(source("one_route.c")).flags(lack);
    let program = program.flags(UCX).compile();
    let plugin = Build::shared_object("shim-c/tests/events/programs/plugin.c").compile();
    let mut lost = [Vec::new(), Vec::new()];
    for case in Run::new(&program).output().stdout.lines() {
        let run = || Run::new(&program).arg(case).arg(&plugin).env(MODE, mode);
        let with_ucm = || run().env(UCM_MODE, ucm_mode);
        let ours = heard(run().env(UCM_MODE, "none").arg(shared_library()))[0];
        let theirs = heard(with_ucm().arg("ucm"))[1];
        let together = heard(match we_are_first {
            true => (with_ucm().on(Allocator::Tapmalloc).arg(shared_library())).arg("ucm"),
            false => with_ucm().arg("ucm").arg(shared_library()),
        });
        for (side, alone) in [ours, theirs].into_iter().enumerate() {
            lost[side].extend((alone && !together[side]).then(|| case.to_owned()));
        }
    }
    lost
}

/// Whether docs/ucx.md says that this may be lost. `side` is 0 for us and 1 for UCM.
fn is_documented(mode: &str, ucm_mode: &str, we_are_first: bool, side: usize, case: &str) -> bool {
    match (ucm_mode, we_are_first, side) {
        ("reloc", false, 0) => mode == "reloc",
        ("bistro", true, 0) => ["remap_target", "lower_break"].contains(&case),
        ("bistro", true, 1) => mode == "reloc" && ["thread_stack", "stdio_map"].contains(&case),
        _ => false,
    }
}

#[test]
fn only_documented_routes_are_lost() {
    let mut report = String::new();
    for mode in ["reloc", "patch"] {
        for ucm_mode in ["reloc", "bistro"] {
            for first in [true, false] {
                let mut lost = losses(mode, ucm_mode, first);
                for (side, cases) in lost.iter_mut().enumerate() {
                    cases.retain(|case| !is_documented(mode, ucm_mode, first, side, case));
                }
                if lost.iter().any(|cases| !cases.is_empty()) {
                    report += &format!("{mode}, UCM {ucm_mode}, we are first: {first}: {lost:?}\n");
                }
            }
        }
    }
    assert!(report.is_empty(), "lost by us, and by UCM:\n{report}");
}
