//! Running services and commands in the background, and reading profiles with pprof.

use std::collections::BTreeMap;
use std::io::{BufRead, BufReader, Read, Write};
use std::path::PathBuf;
use std::process::{Child, Stdio};

use serde_json::Value;
use tapmalloc_harness::Run;

use crate::support::{Folder, assert_has, program};

pub fn service_program() -> PathBuf {
    program("service.c").flag("-ldl").compile()
}

/// A process that is killed when this drops.
pub struct Background(pub Child);

impl Background {
    pub fn start(run: Run) -> Self {
        let mut command = run.command();
        let piped = command
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped());
        Self(piped.spawn().unwrap())
    }

    /// Starts `service.c`, or a program that answers like it.
    pub fn service(run: Run) -> Self {
        let mut service = Self::start(run);
        while !service.line().ends_with("ready") {}
        service
    }

    /// `service.c` under `tapmalloc run`.
    pub fn preloaded(folder: &Folder) -> Self {
        Self::service(folder.tapmalloc("run --").arg(service_program()))
    }

    /// Starts `tapmalloc profile -o out` on this process, and waits until it has asked.
    pub fn profile(&self, folder: &Folder, options: &str) -> Self {
        let run = folder.tapmalloc(&format!("profile {} -o out", self.0.id()));
        let mut command = Self::start(run.args(options.split_whitespace()));
        assert_has(&next_line(command.0.stderr.as_mut().unwrap()), "Ctrl-C");
        command
    }

    pub fn stats(&self, folder: &Folder) -> Value {
        let run = folder.tapmalloc(&format!("stats {} --json", self.0.id()));
        serde_json::from_str(&run.succeeds().stdout).unwrap()
    }

    #[track_caller]
    pub fn line(&mut self) -> String {
        let line = next_line(self.0.stdout.as_mut().unwrap());
        assert!(!line.is_empty(), "it ended: {}", self.finish());
        line.trim_end().to_owned()
    }

    /// Has the service carry out each of `commands`.
    #[track_caller]
    pub fn tell(&mut self, commands: &[&str]) {
        for command in commands {
            writeln!(self.0.stdin.as_ref().unwrap(), "{command}").unwrap();
            assert_eq!(self.line(), "done");
        }
    }

    /// Ends its input, expects success, and returns the rest of its output.
    #[track_caller]
    pub fn finish(&mut self) -> String {
        let mut text = String::new();
        self.0.stdin = None;
        self.0
            .stdout
            .as_mut()
            .unwrap()
            .read_to_string(&mut text)
            .unwrap();
        self.0
            .stderr
            .as_mut()
            .unwrap()
            .read_to_string(&mut text)
            .unwrap();
        assert!(self.0.wait().unwrap().success(), "{text}");
        text
    }

    /// Presses Ctrl-C, and goes on as [`Self::finish`].
    #[track_caller]
    pub fn interrupt(mut self) -> String {
        Run::new("sh")
            .args(["-c", &format!("kill -INT {}", self.0.id())])
            .succeeds();
        self.finish()
    }
}

impl Drop for Background {
    fn drop(&mut self) {
        _ = self.0.kill();
        _ = self.0.wait();
    }
}

/// Reads no further than the end of the line.
fn next_line(input: impl Read) -> String {
    let mut line = String::new();
    BufReader::with_capacity(1, input)
        .read_line(&mut line)
        .unwrap();
    line
}

/// What `go tool pprof` prints for `arguments`.
pub fn pprof(folder: &Folder, arguments: &str) -> String {
    let go = folder
        .run("go")
        .env("HOME", &folder.0)
        .env("NO_PROXY", "127.0.0.1");
    go.args(["tool", "pprof"])
        .args(arguments.split(' '))
        .succeeds()
        .stdout
}

/// Each function's sum of a column, with all that it calls.
pub fn column(folder: &Folder, name: &str, profile: &str) -> BTreeMap<String, f64> {
    let unit = if name.ends_with("space") {
        " -unit=B"
    } else {
        ""
    };
    let top = pprof(
        folder,
        &format!("-top -nodefraction=0 -sample_index={name}{unit} {profile}"),
    );
    let rows = top
        .lines()
        .map(|line| Vec::from_iter(line.split_whitespace()));
    let entry = |cells: Vec<&str>| {
        Some((
            cells.get(5)?.to_string(),
            cells[3].trim_end_matches('B').parse().ok()?,
        ))
    };
    rows.filter_map(entry).collect()
}

/// An estimate from samples of about `bytes` in all, one for each `interval`, stays within five standard
/// deviations.
#[track_caller]
pub fn assert_estimates(found: f64, expected: f64, bytes: f64, interval: f64) {
    let tolerance = 5.0 * expected * (interval / bytes).sqrt();
    assert!(
        (found - expected).abs() <= tolerance,
        "{found} for {expected}, give or take {tolerance}"
    );
}
