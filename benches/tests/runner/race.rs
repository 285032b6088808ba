//! The race must be hard to fool.

use std::process::Command;

use crate::{Ran, runner, scratch, series};

fn race_impostor(fault: &str) -> Ran {
    with_impostor(fault, "race -wmiddle-blocks --control=none")
}

/// Runs `command` on glibc and on `impostor.c`, compiled with the macro `fault`.
pub fn with_impostor(fault: &str, command: &str) -> Ran {
    let command: Vec<&str> = command.split(' ').collect();
    let library = scratch(&format!("{fault}-{}.so", command[0]));
    let source = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/runner/impostor.c");
    let mut compiler = Command::new("cc");
    compiler.args([
        "-shared",
        "-fPIC",
        "-fno-builtin",
        "-D",
        fault,
        source,
        "-o",
    ]);
    assert!(compiler.arg(&library).status().unwrap().success());
    let entry = format!("--library=impostor={}", library.display());
    let ran = runner(&[&command[..], &["-aglibc", "-r1", &entry]].concat());
    assert!(!ran.succeeded, "{}", ran.stdout);
    ran
}

#[test]
fn a_library_without_malloc_is_refused() {
    let complaint = race_impostor("ABSENT").stderr;
    assert!(
        complaint.contains("does not serve malloc: malloc comes from"),
        "{complaint}"
    );
}

#[test]
fn a_library_that_passes_calls_to_glibc_is_refused() {
    let complaint = race_impostor("FORWARDS").stderr;
    assert!(
        complaint.contains("the heap behind it is glibc"),
        "{complaint}"
    );
}

#[test]
fn a_crash_is_reported_and_not_timed() {
    let tables = race_impostor("RUNS_OUT").stdout;
    assert!(tables.contains("out of memory; Aborted"), "{tables}");
    let mean = tables.lines().find(|line| line.contains("geometric mean"));
    assert!(mean.unwrap().contains("| –"), "{tables}");
}

#[test]
fn a_changed_output_is_a_failure() {
    let tables = race_impostor("CHATTERS").stdout;
    assert!(tables.contains("its output differs"), "{tables}");
}

#[test]
fn saved_samples_give_the_same_report() {
    let file = scratch("saved.json");
    let _ = std::fs::remove_file(file.with_extension("svg"));
    let (ran, series) = series(
        &file,
        "race -aglibc -ltwin=glibc -wshort-lived -r1 --control=none",
    );
    assert!(ran.stdout.contains("| short-lived"), "{}", ran.stdout);
    assert!(file.with_extension("svg").exists());
    assert_eq!(
        runner(&["report", file.to_str().unwrap()]).stdout,
        ran.stdout
    );
    assert_eq!(series[0]["samples"]["twin"].as_array().unwrap().len(), 1);
}

#[test]
fn the_peak_is_the_programs_own() {
    let (_, series) = series(&scratch("tiny.json"), "measure -aglibc -wtiny -r1");
    for sample in series[0]["samples"]["glibc"].as_array().unwrap() {
        // The kernel's peak lags the exact figure; the runner's own RSS is twice it.
        let kib = |figure: &str| sample[figure].as_f64().unwrap();
        assert!(kib("peak_kib") < 1.5 * kib("resident_kib"), "{sample}");
    }
}

#[test]
fn a_wrong_name_lists_the_right_ones() {
    let ran = runner(&["race", "--workloads=sever"]);
    assert!(!ran.succeeded && ran.stderr.contains("`sever`; choose from"));
    assert!(ran.stderr.contains(" server,"), "{}", ran.stderr);
}
