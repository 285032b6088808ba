//! Runs one program once on one allocator, through `tools/launch.c`.

use std::ffi::OsString;
use std::fs::{self, File};
use std::path::Path;
use std::process::{Child, Command, ExitStatus, Stdio};

use anyhow::{Context, Error, Result, bail};

use crate::cache::{Cache, source};
use crate::results::Sample;
use crate::{dns, redis};

#[derive(Clone, Copy, PartialEq)]
pub enum Kind {
    /// Prints the same on every allocator.
    Workload,
    /// A workload too, but a server: its output is what it replies to our client.
    Redis,
    /// Another such server.
    Dns,
    /// Prints figures of its own, as lines of a name and a number. Lines that
    /// start with `#` are its output.
    Measure,
}

#[derive(Clone)]
pub struct Launch {
    pub allocator: String,
    pub kind: Kind,
    pub variables: Vec<String>,
    /// What starts the program in place of the system's loader, if anything.
    pub loader: Vec<OsString>,
    pub command: Vec<OsString>,
    pub limit_seconds: u32,
}

/// Gives a server its work, stops it, and returns its replies.
type Client = Box<dyn Fn(&mut Child) -> Result<Vec<u8>>>;

pub struct Outcome {
    pub sample: Sample,
    /// What must not depend on the allocator.
    pub output: Vec<u8>,
}

impl Launch {
    /// The library goes to the loader as an argument: as a variable, it would be
    /// loaded into valgrind's own start-up programs too.
    pub fn under_valgrind(&mut self, options: &[&str]) {
        let mut prefix = [&["valgrind", "--quiet"], options].concat();
        let variables = std::mem::take(&mut self.variables);
        let mut libraries = Vec::new();
        for variable in &variables {
            match variable.strip_prefix("LD_PRELOAD=") {
                Some(library) => libraries.push(library),
                None => self.variables.push(variable.clone()),
            }
        }
        let libraries = libraries.join(":");
        if !libraries.is_empty() {
            prefix.extend(["ld.so", "--preload", &libraries]);
        }
        self.command
            .splice(..0, prefix.into_iter().map(OsString::from));
        self.limit_seconds = 900;
    }

    /// Changes when the work that our client gives the program does.
    pub fn load(&self) -> &'static str {
        match self.kind {
            Kind::Redis => include_str!("redis.rs"),
            Kind::Dns => include_str!("dns.rs"),
            Kind::Workload | Kind::Measure => "",
        }
    }

    /// The launcher's command, which leaves its files in `folder`.
    pub fn launcher(&self, cache: &Cache, folder: &Path) -> Result<Command> {
        let file = |name| folder.join(name);
        let mut command = Command::new(cache.program("tools/launch.c")?);
        command
            .arg(file("report"))
            .arg(self.limit_seconds.to_string())
            .args(&self.variables)
            .arg("--")
            .args(&self.loader)
            .args(&self.command)
            .current_dir(if cache.is_bundle {
                folder.into()
            } else {
                source("real")
            })
            // Cargo's search path would slow every start.
            .env_remove("LD_LIBRARY_PATH")
            .stdin(Stdio::null())
            .stdout(File::create(file("stdout"))?)
            .stderr(File::create(file("stderr"))?);
        Ok(command)
    }

    pub fn run(&self, cache: &Cache) -> Result<Outcome> {
        let scratch = cache.scratch()?;
        let mut command = self.launcher(cache, scratch.path())?;
        let client: Option<Client> = match self.kind {
            Kind::Redis => {
                let client = redis::Client::new(&mut command, scratch.path())?;
                Some(Box::new(move |server| client.converse(server)))
            }
            Kind::Dns => {
                let client = dns::Client::new(&mut command, scratch.path())?;
                Some(Box::new(move |server| client.converse(server)))
            }
            Kind::Workload | Kind::Measure => None,
        };
        let mut child = command.spawn().context("cannot start the launcher")?;
        let replies = client.map(|client| client(&mut child));
        if let Some(Err(_)) = replies {
            child.kill()?;
        }
        let status = child.wait()?;
        let replies = replies.transpose();
        let mut outcome = self.outcome(scratch.path(), status, replies.as_ref().err())?;
        if let Some(replies) = replies? {
            outcome.output = replies;
        }
        Ok(outcome)
    }

    /// Reads what the launcher left in `folder`. If it failed, the error ends with
    /// `trouble`, which is what the program's client or watcher saw.
    pub fn outcome(
        &self,
        folder: &Path,
        status: ExitStatus,
        trouble: Option<&Error>,
    ) -> Result<Outcome> {
        let file = |name| folder.join(name);
        if !status.success() {
            let complaint = String::from_utf8_lossy(&fs::read(file("stderr"))?).into_owned();
            let mut lines: Vec<String> = complaint.lines().rev().take(3).map(From::from).collect();
            lines.reverse();
            lines.extend(trouble.map(Error::to_string));
            bail!("{status}: {}", lines.join("; "));
        }

        let mut sample = figures(&fs::read_to_string(file("report"))?)?;
        let mut output = fs::read(file("stdout"))?;
        if self.kind == Kind::Measure {
            let text = String::from_utf8(output)?;
            let (notes, rest): (String, String) = text
                .split_inclusive('\n')
                .partition(|line| line.starts_with('#'));
            sample.extend(figures(&rest)?);
            output = notes.into();
        }
        Ok(Outcome { sample, output })
    }
}

fn figures(text: &str) -> Result<Sample> {
    let figure = |line: &str| {
        line.split_once(' ')
            .and_then(|(name, value)| Some((name.to_owned(), value.parse().ok()?)))
            .with_context(|| format!("`{line}` is not a name and a number"))
    };
    text.lines().map(figure).collect()
}
