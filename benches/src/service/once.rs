//! Runs one service once: starts it, loads it, watches it and stops it.

use std::fs;
use std::io::Write;
use std::path::Path;
use std::process::{Child, Stdio};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};

use super::timetable::Timetable;
use super::watch::{self, READINGS, reading_name};
use super::{redis_load, tokio_load};
use crate::cache::Cache;
use crate::launch::Launch;
use crate::redis;
use crate::results::Sample;

/// The services that need a client.
pub const REDIS: &str = "redis";
pub const TOKIO: &str = "tokio";

pub fn run_once(cache: &Cache, name: &str, launch: &Launch, length: Duration) -> Result<Sample> {
    let scratch = cache.scratch()?;
    let folder = scratch.path();
    let mut command = launch.launcher(cache, folder)?;
    command.stdin(Stdio::piped());
    let client = (name == REDIS).then(|| redis::Client::new(&mut command, folder));
    let client = client.transpose()?;
    let mut child = command.spawn().context("cannot start the launcher")?;

    let observed = match client {
        Some(client) => observe_redis(&client, &mut child, length),
        None if name == TOKIO => await_start(&mut child, |_| port(folder)).and_then(|port| {
            observe_server(&child, length, |clock| tokio_load::drive(port, clock))
        }),
        None => await_start(&mut child, watch::program).and_then(|_| observe(&child, length)),
    };
    if observed.is_err() {
        abandon(&mut child)?;
    }
    // This closes its standard input, which tells our own programs to stop.
    let status = child.wait()?;
    let mut sample = launch
        .outcome(folder, status, observed.as_ref().err())?
        .sample;
    for (figure, value) in observed? {
        // The program and the runner each say how late they were.
        let known = sample.entry(figure).or_insert(value);
        *known = known.max(value);
    }
    // The kernel's own peak comes from counters that lag a little.
    let readings = (1..=READINGS).map(|reading| sample[&reading_name(reading)]);
    let peak = readings.fold(sample["peak_kib"], f64::max);
    sample.insert("peak_kib".into(), peak);
    sample.insert("timetable_seconds".into(), length.as_secs_f64());
    Ok(sample)
}

/// Kills the launcher, after time enough to say how its program died, if it did.
fn abandon(launcher: &mut Child) -> Result<()> {
    let deadline = Instant::now() + Duration::from_secs(10);
    while launcher.try_wait()?.is_none() && Instant::now() < deadline {
        thread::sleep(Duration::from_millis(10));
    }
    Ok(launcher.kill()?)
}

/// Polls `ready` with the launcher's process id. Its time limit ends the wait at the latest.
fn await_start<T>(launcher: &mut Child, ready: impl Fn(u32) -> Result<Option<T>>) -> Result<T> {
    loop {
        if let Some(found) = ready(launcher.id())? {
            return Ok(found);
        }
        ensure!(launcher.try_wait()?.is_none(), "it did not start");
        thread::sleep(Duration::from_millis(1));
    }
}

/// The port that the tokio server has printed, if it has yet.
fn port(folder: &Path) -> Result<Option<u16>> {
    let printed = fs::read_to_string(folder.join("stdout"))?;
    let number = || printed.strip_prefix("port ")?.strip_suffix('\n');
    Ok(number().map(str::parse).transpose()?)
}

fn observe(launcher: &Child, length: Duration) -> Result<Sample> {
    let mut timetable = Timetable::begin(length);
    let mut sample = watch::watch(launcher.id(), &mut timetable)?;
    sample.insert("late_seconds".into(), timetable.most_late.as_secs_f64());
    Ok(sample)
}

/// Observes a server under `load`, which returns a sum that no allocator may change.
fn observe_server(
    launcher: &Child,
    length: Duration,
    load: impl FnOnce(&mut Timetable) -> Result<usize> + Send,
) -> Result<Sample> {
    let mut timetable = Timetable::begin(length);
    let (sample, checksum) = thread::scope(|scope| {
        let load = scope.spawn(|| load(&mut timetable));
        let sample = observe(launcher, length);
        (sample, load.join().expect("a load reports its errors"))
    });
    let mut sample = sample?;
    let late = sample["late_seconds"].max(timetable.most_late.as_secs_f64());
    sample.insert("late_seconds".into(), late);
    sample.insert("checksum".into(), checksum? as f64);
    Ok(sample)
}

fn observe_redis(client: &redis::Client, launcher: &mut Child, length: Duration) -> Result<Sample> {
    let mut stream = client.connect(launcher)?;
    let sample = observe_server(launcher, length, |clock| redis_load::drive(&stream, clock))?;
    stream.write_all(redis::SHUTDOWN)?;
    Ok(sample)
}
