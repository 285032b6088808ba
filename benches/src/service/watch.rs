//! Samples a program's RSS from outside, so that measuring allocates nothing in it.

use std::fs;

use anyhow::{Context, Result};

use super::timetable::{STEPS, Timetable};
use crate::results::Sample;

/// Evenly spaced, with the last at the end of the timetable.
pub const READINGS: u32 = 150;

/// The figure that holds a reading, counted from 1.
pub fn reading_name(reading: u32) -> String {
    format!("reading_{reading:03}_kib")
}

/// Watches the child of the process `launcher` until the timetable ends.
pub fn watch(launcher: u32, timetable: &mut Timetable) -> Result<Sample> {
    let mut sample = Sample::new();
    let (mut resident, mut lazy, mut latest) = (0.0, 0.0, 0.0);
    for reading in 1..=READINGS {
        timetable.await_step(reading * STEPS / READINGS);
        let rollup = rollup(launcher)?;
        latest = field(&rollup, "Rss:")?;
        resident += latest;
        lazy += field(&rollup, "LazyFree:")?;
        sample.insert(reading_name(reading), latest);
    }
    sample.insert("mean_kib".into(), resident / f64::from(READINGS));
    sample.insert("mean_lazy_kib".into(), lazy / f64::from(READINGS));
    sample.insert("rest_kib".into(), latest);
    Ok(sample)
}

/// The process id of the launcher's child, if it has one now.
pub fn program(launcher: u32) -> Result<Option<u32>> {
    let path = format!("/proc/{launcher}/task/{launcher}/children");
    let children = fs::read_to_string(&path).with_context(|| format!("cannot read {path}"))?;
    Ok(children.trim().parse().ok())
}

fn rollup(launcher: u32) -> Result<String> {
    let program = program(launcher)?.context("it ended before its time")?;
    let path = format!("/proc/{program}/smaps_rollup");
    fs::read_to_string(&path).with_context(|| format!("cannot read {path}"))
}

fn field(rollup: &str, name: &str) -> Result<f64> {
    let line = rollup.lines().find_map(|line| line.strip_prefix(name));
    line.and_then(|line| line.split_whitespace().next()?.parse().ok())
        .with_context(|| format!("smaps_rollup has no {name}"))
}
