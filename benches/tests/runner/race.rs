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
fn a_race_stops_when_it_is_sure_or_out_of_time() {
    let rounds = |limit| {
        let command = format!("race -aglibc -wcontainers {limit}");
        let (_, series) = series(&scratch("stops.json"), &command);
        series[0]["samples"]["glibc-again"]
            .as_array()
            .unwrap()
            .len()
    };
    assert_eq!(rounds("--precision=100"), 10);
    // No machine gets this narrow, so only the time can end it.
    assert!(rounds("--precision=0.01 --seconds=1") >= 3);
}

#[test]
fn a_simulation_tells_the_allocator_from_the_program() {
    let command = "simulate -aglibc,tapmalloc -wshort-lived --work=0.01 --no-misses";
    let (ran, series) = series(&scratch("simulation.json"), command);
    for (name, expected) in [("glibc", 0.4..0.9), ("tapmalloc", 0.15..0.6)] {
        let count = |figure: &str| series[0]["samples"][name][0][figure].as_f64().unwrap();
        let share = count("own_instructions") / count("instructions");
        assert!(expected.contains(&share), "{}", ran.stdout);
    }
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
