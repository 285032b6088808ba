//! Builds programs, and keeps them in a folder that several checkouts may share.
//!
//! A product's name holds a hash of what it was made from, and it appears by a
//! rename, so it is never stale and never seen half written.

use std::fs;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::{SystemTime, UNIX_EPOCH};

use anyhow::{Context, Result, ensure};
use serde_json::Value;
use tempfile::TempDir;

/// Keeps the compiler from removing or merging the calls that are being measured.
const FLAGS: &[&str] = &[
    "-O2",
    "-g",
    "-Wall",
    "-Wextra",
    "-pthread",
    "-fno-builtin-malloc",
    "-fno-builtin-calloc",
    "-fno-builtin-realloc",
    "-fno-builtin-free",
];

pub struct Cache {
    folder: PathBuf,
    scratch: TempDir,
    /// The folder is a bundle: its programs are built, and the checkout is elsewhere.
    pub is_bundle: bool,
}

/// A file under `benches/`.
pub fn source(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(path)
}

/// Runs a tool to its end and returns its stdout.
pub fn output(command: &mut Command) -> Result<String> {
    let name = command.get_program().display().to_string();
    let output = command
        .output()
        .with_context(|| format!("cannot run {name}: install it (see benches/README.md)"))?;
    let complaint = String::from_utf8_lossy(&output.stderr);
    let status = output.status;
    ensure!(
        status.success(),
        "{command:?} failed, {status}\n{complaint}"
    );
    Ok(String::from_utf8_lossy(&output.stdout).into_owned())
}

pub fn cargo() -> Command {
    let mut command = Command::new(env!("CARGO"));
    command.current_dir(source("..")).stderr(Stdio::inherit());
    // Build scripts watch some of the variables that `cargo run` gave us, and would
    // run again whenever a build by hand came between two of ours.
    for (name, _) in std::env::vars_os() {
        let text = name.to_string_lossy();
        if text.starts_with("CARGO_PKG_") || text.starts_with("CARGO_MANIFEST_") {
            command.env_remove(&name);
        }
    }
    command
}

fn key(inputs: impl Hash) -> String {
    let mut hasher = DefaultHasher::new();
    inputs.hash(&mut hasher);
    format!("{:08x}", hasher.finish() as u32)
}

impl Cache {
    pub fn open(folder: Option<PathBuf>) -> Result<Self> {
        let folder = folder.unwrap_or_else(|| source("../target/race"));
        fs::create_dir_all(folder.join("results"))
            .with_context(|| format!("cannot make {}: choose another --cache", folder.display()))?;
        let folder = folder.canonicalize()?;
        let scratch = TempDir::with_prefix_in("scratch-", &folder)?;
        Ok(Self {
            folder,
            scratch,
            is_bundle: false,
        })
    }

    pub fn open_bundle(folder: &Path) -> Result<Self> {
        let found = folder.canonicalize();
        Ok(Self {
            folder: found.with_context(|| format!("there is no bundle {}", folder.display()))?,
            scratch: TempDir::new()?,
            is_bundle: true,
        })
    }

    /// A new folder, which goes when it is dropped.
    pub fn scratch(&self) -> Result<TempDir> {
        Ok(TempDir::new_in(&self.scratch)?)
    }

    /// A new name for a file of results.
    pub fn results(&self) -> PathBuf {
        if self.is_bundle {
            return "scaling.json".into();
        }
        let now = SystemTime::now().duration_since(UNIX_EPOCH);
        let name = format!("{}.json", now.unwrap_or_default().as_millis());
        self.folder.join("results").join(name)
    }

    /// The file `name` as made from `inputs`. If it is missing, `build` is given an
    /// empty folder and must leave it there.
    pub fn product(
        &self,
        name: &str,
        inputs: impl Hash,
        build: impl FnOnce(&Path) -> Result<()>,
    ) -> Result<PathBuf> {
        let path = self.folder.join(format!("{}-{name}", key(inputs)));
        if !path.exists() {
            eprintln!("building {name}");
            let folder = self.scratch()?;
            build(folder.path()).with_context(|| format!("cannot build {name}"))?;
            fs::rename(folder.path().join(name), &path)?;
        }
        Ok(path)
    }

    /// Compiles one C or C++ file under `benches/`.
    pub fn program(&self, file: &str) -> Result<PathBuf> {
        self.compile(file, &[])
    }

    /// The same, into a shared library.
    pub fn library(&self, file: &str) -> Result<PathBuf> {
        self.compile(file, &["-shared", "-fPIC"])
    }

    fn compile(&self, file: &str, flags: &[&str]) -> Result<PathBuf> {
        let flags = [FLAGS, flags].concat();
        let path = source(file);
        let name = path.file_stem().unwrap_or_default().to_string_lossy();
        if self.is_bundle {
            return Ok(self.folder.join(&*name));
        }
        let mut headers = fs::read(source("bench.h"))?;
        if file.starts_with("services/") {
            headers.extend(fs::read(source("services/timetable.h"))?);
        }
        if file == "measures/threads.c" {
            headers.extend(fs::read(source("tools/sharing.h"))?);
        }
        let inputs = (fs::read(&path)?, headers, &flags);
        self.product(&name, inputs, |folder| {
            let mut compiler = Command::new(if file.ends_with(".c") { "cc" } else { "c++" });
            compiler.args(&flags).arg(&path).stderr(Stdio::inherit());
            output(compiler.arg("-o").arg(folder.join(&*name))).map(drop)
        })
    }

    /// tapmalloc's shared library, built with `--cfg NAME` in a folder of its own.
    pub fn library_with_cfg(&self, name: &str) -> Result<PathBuf> {
        let flags = format!("--config=build.rustflags=['--cfg={name}']");
        let folder = format!("--target-dir=target/{}", name.replace('_', "-"));
        self.workspace_file(
            "libtapmalloc.so",
            &["--package=tapmalloc-shim", &flags, &folder],
        )
    }

    /// Builds part of this workspace for release, and returns a private copy of the
    /// file `name`, so that a build during the race does not change what is racing.
    pub fn workspace_file(&self, name: &str, arguments: &[&str]) -> Result<PathBuf> {
        let folder = self.scratch.path().join(key(arguments));
        let copy = folder.join(name);
        if copy.exists() {
            return Ok(copy);
        }
        let mut build = cargo();
        build.args([
            "build",
            "--release",
            "--message-format=json-render-diagnostics",
        ]);
        let messages = output(build.args(arguments))?;
        let built = messages
            .lines()
            .filter_map(|line| serde_json::from_str::<Value>(line).ok())
            .flat_map(|message| message["filenames"].as_array().cloned().unwrap_or_default())
            .filter_map(|file| file.as_str().map(PathBuf::from))
            .find(|file| file.ends_with(name))
            .with_context(|| format!("cargo built no {name}"))?;
        fs::create_dir_all(folder)?;
        fs::copy(built, &copy)?;
        Ok(copy)
    }
}
