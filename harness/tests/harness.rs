//! The harness must notice every kind of failure, or no test that uses it means anything.

use std::path::PathBuf;
use std::time::Duration;
use std::{env, fs, thread};

use tapmalloc_harness::{Build, Run, scratch};

fn sample(number: u32) -> PathBuf {
    let build = Build::program("harness/tests/programs/sample.c");
    build.flag(format!("-DNUMBER={number}")).compile()
}

#[test]
fn parallel_builds_with_different_flags_stay_apart() {
    thread::scope(|scope| {
        for number in [1, 2, 1, 2] {
            scope.spawn(move || {
                let outcome = Run::new(sample(number)).args(["prints", "a b"]).succeeds();
                assert_eq!(outcome.stdout, format!("{number} a b\n"));
            });
        }
    });
}

#[test]
fn a_changed_header_is_compiled_again() {
    let folder = scratch("changed_header");
    fs::write(
        folder.join("main.c"),
        "#include \"code.h\"\nint main(void) { return CODE; }\n",
    )
    .unwrap();
    for code in [3, 4] {
        fs::write(folder.join("code.h"), format!("#define CODE {code}\n")).unwrap();
        let program = Build::program(folder.join("main.c")).compile();
        assert_eq!(Run::new(program).output().status.code(), Some(code));
    }
}

#[test]
#[should_panic(expected = "failed: NUMBER < 0, with 1 and 0")]
fn a_failed_check_shows_its_values() {
    Run::new(sample(1)).arg("fails").succeeds();
}

#[test]
#[should_panic(expected = "name one of the cases")]
fn an_unknown_case_fails() {
    Run::new(sample(1)).arg("absent").succeeds();
}

#[test]
fn an_abort_differs_from_a_failed_check() {
    assert!(Run::new(sample(1)).arg("aborts").output().aborted());
    assert!(!Run::new(sample(1)).arg("fails").output().aborted());
}

#[test]
#[should_panic(expected = "timed out")]
fn a_hang_is_cut_short() {
    let limit = Duration::from_millis(100);
    Run::new(sample(1)).arg("hangs").time_limit(limit).output();
}

#[test]
fn a_skip_gets_past_the_capture_of_output() {
    if env::var_os("HARNESS_TEST_INSIDE").is_some() {
        assert_eq!(
            Run::new(sample(1)).arg("skips").succeeds().stderr,
            "before\n"
        );
        return;
    }
    let name = "a_skip_gets_past_the_capture_of_output";
    let inside = Run::new(env::current_exe().unwrap()).args(["--exact", name]);
    let output = inside.env("HARNESS_TEST_INSIDE", "1").command().output();
    let output = output.unwrap();
    let said = format!("SKIPPED {name}: skips, since it is an example\n");
    assert_eq!(String::from_utf8_lossy(&output.stderr), said);
    assert!(output.status.success());
}
