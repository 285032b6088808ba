//! Everyday programs give the same output on tapmalloc, in every hook mode, as on glibc.

use std::fs;

use tapmalloc_harness::{Allocator, Run};

use crate::comparison::{HOOK_MODES, Setup, compare};
use crate::support::file;

/// The default, checking, asserting, and each hook mode.
fn setups() -> Vec<Setup> {
    let checking = Setup::Preloaded(&[("TAPMALLOC_CHECK", "1"), ("MALLOC_PERTURB_", "165")]);
    [
        &[Setup::Preloaded(&[]), checking, Setup::Asserting],
        HOOK_MODES,
    ]
    .concat()
}

/// Lines that are the same in every run, and in no order.
fn lines(seed: u64, count: u64) -> String {
    let scramble =
        |number: u64| (number + seed).wrapping_mul(0x9e37_79b9_7f4a_7c15) >> (number % 50);
    (0..count)
        .map(|number| format!("{:x}\n", scramble(number)))
        .collect()
}

#[test]
fn python() {
    compare("python", &["python3"], &setups(), |trial| {
        let python = trial.run("python3").env("PYTHONMALLOC", "malloc");
        python.arg(file("guests/workload.py")).succeeds().stdout
    });
}

#[test]
fn cpp_compiler() {
    compare("cpp_compiler", &["g++", "cc1plus"], &setups(), |trial| {
        let compiler = trial.run("g++").args(["-O1", "-S", "-o", "-"]);
        compiler
            .arg(file("guests/containers.cpp"))
            .succeeds()
            .stdout
    });
}

#[test]
fn git() {
    compare("git", &["git"], &setups(), |trial| {
        let git = |arguments: &str| {
            let mut git = trial.run("git").env("GIT_CONFIG_GLOBAL", "/dev/null");
            for role in ["AUTHOR", "COMMITTER"] {
                git = git.env(format!("GIT_{role}_NAME"), "test");
                git = git.env(format!("GIT_{role}_EMAIL"), "test@example.invalid");
                git = git.env(format!("GIT_{role}_DATE"), "1700000000 +0000");
            }
            // Named outright, so that a run from a git hook cannot reach the real repository.
            let git = git
                .env("GIT_DIR", ".git")
                .env("GIT_INDEX_FILE", ".git/index");
            git.args(arguments.split(' ')).succeeds().stdout
        };
        git("init --initial-branch=main");
        for commit in 0..5 {
            for number in 0..20 {
                let text = lines(number, 500) + &lines(commit, 20 * number);
                fs::write(trial.folder.join(format!("file{number}")), text).unwrap();
            }
            git("add --all");
            git("commit --message=change");
        }
        git("repack -a -d -f --threads=4");
        git("fsck --strict");
        git("log --patch --stat") + &git("blame file19") + &git("grep --threads=4 -n abc")
    });
}

#[test]
fn threaded_sort() {
    compare("threaded_sort", &["sort"], &setups(), |trial| {
        fs::write(trial.folder.join("lines"), lines(0, 300_000)).unwrap();
        let sort = trial.run("sort").env("LC_ALL", "C");
        sort.args(["--parallel=4", "lines"]).succeeds().stdout
    });
}

#[test]
fn statistics_at_exit_show_that_a_program_ran_on_tapmalloc() {
    let git = Run::new("git").arg("--version").env("TAPMALLOC_STATS", "1");
    assert_eq!(git.succeeds().stderr, "");
    let outcome = git.on(Allocator::Tapmalloc).succeeds();
    assert!(outcome.stderr.starts_with("tapmalloc"), "{outcome}");
}
