//! Runs a child under a time limit, on glibc's malloc or on tapmalloc.
//!
//! The child leads a process group of its own, and nothing in that group outlives the run. Its
//! output goes to files, so that a grandchild that holds them open cannot stall a test.

#![allow(unsafe_code)]

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::fs::{self, File};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, ExitStatus, Stdio};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::Duration;
use std::{env, io, mem, process, thread};

use crate::Outcome;
use crate::paths::target;
use crate::skip::relay_skips;

/// A child process to run. It inherits no variable that steers an allocator or preloads a library.
#[derive(Clone, Debug)]
#[must_use]
pub struct Run {
    program: OsString,
    arguments: Vec<OsString>,
    environment: BTreeMap<OsString, OsString>,
    folder: Option<PathBuf>,
    time_limit: Duration,
}

impl Run {
    /// Runs `program` on glibc with a limit of two minutes, which is meant to catch hangs only.
    pub fn new(program: impl AsRef<OsStr>) -> Self {
        Self {
            program: program.as_ref().to_owned(),
            arguments: Vec::new(),
            environment: BTreeMap::new(),
            folder: None,
            time_limit: Duration::from_secs(120),
        }
    }

    /// Adds an argument.
    pub fn arg(mut self, argument: impl AsRef<OsStr>) -> Self {
        self.arguments.push(argument.as_ref().to_owned());
        self
    }

    /// Adds several arguments.
    pub fn args(self, arguments: impl IntoIterator<Item: AsRef<OsStr>>) -> Self {
        arguments.into_iter().fold(self, Self::arg)
    }

    /// Sets a variable.
    pub fn env(mut self, name: impl AsRef<OsStr>, value: impl AsRef<OsStr>) -> Self {
        let (name, value) = (name.as_ref().to_owned(), value.as_ref().to_owned());
        self.environment.insert(name, value);
        self
    }

    /// Sets the child's working folder.
    pub fn current_dir(mut self, folder: impl AsRef<Path>) -> Self {
        self.folder = Some(folder.as_ref().to_owned());
        self
    }

    /// Sets how long the child may take. `HARNESS_SLOWDOWN` multiplies it, for an emulated machine.
    pub fn time_limit(mut self, limit: Duration) -> Self {
        self.time_limit = limit;
        self
    }

    /// Appends `library` to `LD_PRELOAD`.
    pub fn preload(mut self, library: impl AsRef<Path>) -> Self {
        let list = self.environment.entry("LD_PRELOAD".into()).or_default();
        if !list.is_empty() {
            list.push(":");
        }
        list.push(library.as_ref());
        self
    }

    /// Runs the child, and panics unless it exits with 0.
    #[track_caller]
    pub fn succeeds(&self) -> Outcome {
        let outcome = self.output();
        assert!(outcome.status.success(), "{outcome}");
        outcome
    }

    /// Runs the child, and panics only if it cannot start or runs out of time.
    #[track_caller]
    pub fn output(&self) -> Outcome {
        let (stdout, stderr) = (Capture::new(), Capture::new());
        let mut command = self.command();
        let child = match command.stdout(stdout.file()).stderr(stderr.file()).spawn() {
            Ok(child) => child,
            Err(error) => panic!(
                "cannot start `{}`: {error}. If it is missing, scripts/setup installs it.",
                self.describe()
            ),
        };
        let limit = self.time_limit * slowdown();
        let (status, timed_out) = wait(child, limit);
        let outcome = Outcome {
            status,
            stdout: stdout.text(),
            stderr: relay_skips(&stderr.text()),
            command: self.describe(),
        };
        assert!(!timed_out, "timed out at {limit:?}: {outcome}");
        outcome
    }

    /// The command as it would run, for a test that has to talk to a live child. No limit applies.
    pub fn command(&self) -> Command {
        let mut command = Command::new(&self.program);
        for (name, _) in env::vars_os().filter(|(name, _)| steers_allocator(name)) {
            command.env_remove(name);
        }
        // Cargo adds its debug folders, where a stale libtapmalloc.so would beat a run path.
        if let Some(paths) = env::var_os("LD_LIBRARY_PATH") {
            let kept = env::split_paths(&paths).filter(|path| !path.starts_with(target()));
            command.env(
                "LD_LIBRARY_PATH",
                env::join_paths(kept).unwrap_or(paths.clone()),
            );
        }
        if let Some(folder) = &self.folder {
            command.current_dir(folder);
        }
        command.args(&self.arguments).envs(&self.environment);
        command.stdin(Stdio::null()).process_group(0);
        // SAFETY: the closure makes two system calls and neither allocates nor locks.
        unsafe { command.pre_exec(prepare_child) };
        command
    }

    /// A line that repeats the run when pasted into a shell.
    fn describe(&self) -> String {
        let folder = self.folder.iter();
        let folder = folder.map(|folder| format!("cd {} &&", quote(folder.as_os_str())));
        let variables = self.environment.iter();
        let variables = variables.map(|(name, value)| format!("{}={}", quote(name), quote(value)));
        let words = [&self.program].into_iter().chain(&self.arguments);
        let line = folder.chain(variables).chain(words.map(|word| quote(word)));
        line.collect::<Vec<_>>().join(" ")
    }
}

fn slowdown() -> u32 {
    let factor = env::var("HARNESS_SLOWDOWN");
    factor.map_or(1, |it| it.parse().expect("a number in HARNESS_SLOWDOWN"))
}

fn steers_allocator(name: &OsStr) -> bool {
    let prefixes = ["TAPMALLOC_", "MALLOC_", "GLIBC_TUNABLES", "LD_PRELOAD"];
    let name = name.to_string_lossy();
    prefixes.iter().any(|prefix| name.starts_with(prefix))
}

fn quote(word: &OsStr) -> String {
    let word = word.to_string_lossy();
    let plain = |c: char| c.is_ascii_alphanumeric() || "_-+=/.,:".contains(c);
    match !word.is_empty() && word.chars().all(plain) {
        true => word.into_owned(),
        false => format!("'{}'", word.replace('\'', r"'\''")),
    }
}

/// Children abort on purpose, so they leave no core. Ctrl-C misses their group, so they die with us.
fn prepare_child() -> io::Result<()> {
    let none = libc::rlimit {
        rlim_cur: 0,
        rlim_max: 0,
    };
    // SAFETY: `none` outlives the call, and `PR_SET_PDEATHSIG` takes no pointer.
    unsafe {
        libc::setrlimit(libc::RLIMIT_CORE, &none);
        libc::prctl(libc::PR_SET_PDEATHSIG, libc::SIGKILL as libc::c_ulong);
    }
    Ok(())
}

/// Waits for `child` to exit or `limit` to pass, ends its group, and says whether the limit passed.
fn wait(mut child: Child, limit: Duration) -> (ExitStatus, bool) {
    let id = child.id();
    let (exited, exit) = mpsc::channel::<()>();
    let watchdog = thread::spawn(move || {
        let timed_out = exit.recv_timeout(limit) == Err(RecvTimeoutError::Timeout);
        // SAFETY: the child is reaped only after this thread ends, so the id is still its group's.
        unsafe { libc::kill(-(id as libc::pid_t), libc::SIGKILL) };
        timed_out
    });
    // SAFETY: zero is a valid `siginfo_t`, and it outlives the call.
    while unsafe {
        libc::waitid(
            libc::P_PID,
            id,
            &mut mem::zeroed(),
            libc::WEXITED | libc::WNOWAIT,
        )
    } != 0
        && io::Error::last_os_error().kind() == io::ErrorKind::Interrupted
    {}
    drop(exited);
    let timed_out = watchdog.join().expect("the watchdog does not panic");
    (child.wait().expect("reap the child"), timed_out)
}

/// A file that takes one stream of a child's output.
struct Capture(PathBuf);

impl Capture {
    fn new() -> Self {
        static COUNT: AtomicUsize = AtomicUsize::new(0);
        let folder = target().join("harness/output");
        fs::create_dir_all(&folder).expect("create the output folder");
        let number = COUNT.fetch_add(1, Ordering::Relaxed);
        Self(folder.join(format!("{}-{number}", process::id())))
    }

    fn file(&self) -> File {
        File::create(&self.0).expect("create an output file")
    }

    fn text(&self) -> String {
        String::from_utf8_lossy(&fs::read(&self.0).expect("read an output file")).into_owned()
    }
}

impl Drop for Capture {
    fn drop(&mut self) {
        let _ = fs::remove_file(&self.0);
    }
}
