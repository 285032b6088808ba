//! The counts of many threads must see sharing where it is, and a bundle must stand alone.

use std::fs;
use std::process::Command;

use crate::{runner, scratch, series};

#[test]
fn lines_are_shared_only_where_blocks_change_threads() {
    let command = "contention -aglibc -wprivate,fan-out -t2";
    let (ran, series) = series(&scratch("contention.json"), command);
    let takeovers = |index: usize| {
        series[index]["samples"]["glibc"][0]["takeovers"]
            .as_f64()
            .unwrap()
    };
    // glibc's `free` writes into the block, which another thread wrote last: 500 in 1,000 calls.
    assert!(takeovers(0) < 1.0 && takeovers(1) > 400.0, "{}", ran.stdout);
}

#[test]
fn a_bundle_draws_the_curve_when_moved_and_without_tools() {
    let home = tempfile::tempdir().unwrap();
    let (made, moved) = (home.path().join("made"), home.path().join("moved away"));
    let ran = runner(&["scale", "-aglibc", "--bundle", made.to_str().unwrap()]);
    assert!(ran.succeeded, "{}", ran.stderr);
    fs::rename(made, &moved).unwrap();

    let mut run = Command::new(moved.join("run"));
    run.args(["-wfan-in", "-t2,3", "-r1"]).current_dir(&home);
    let output = run.env_clear().env("PATH", "/nowhere").output().unwrap();
    assert!(output.status.success(), "{output:?}");
    assert!(String::from_utf8_lossy(&output.stdout).contains("| fan-in, glibc"));
    let chart = fs::read_to_string(home.path().join("scaling.svg")).unwrap();
    // Two points and the key.
    assert_eq!(chart.matches("<circle").count(), 3);
}
