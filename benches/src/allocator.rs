//! The allocators in a race, and the proof that each serves `malloc`.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, bail, ensure};
use clap::Args;

use crate::cache::{Cache, output};
use crate::launch::{Kind, Launch};
use crate::names::{OURS, check_names};
use crate::peers;
use crate::results::Entry;

/// The fastest peers, which the targets for time speak of.
pub const RIVALS: [&str; 2] = ["mimalloc", "snmalloc"];
/// Ends the name of an allocator's second entry.
pub const CONTROL: &str = "-again";
const KNOWN: &[&str] = &[
    "glibc", "jemalloc", "tcmalloc", "mimalloc", "snmalloc", OURS,
];
/// Ends the name of an entry whose allocator has its background thread on.
pub const BACKGROUND: &str = "-background";
/// Those entries, as `--library` would give them. Only services have them by default.
const WITH_THREADS: &[(&str, &str)] = &[
    (
        "jemalloc-background",
        "jemalloc,MALLOC_CONF=background_thread:true",
    ),
    ("tapmalloc-background", "tapmalloc,TAPMALLOC_BACKGROUND=1"),
];

/// Ends the name of an entry that runs on the loader and libraries of Debian sid's glibc.
pub const SID: &str = "-sid";
/// That glibc's `malloc` works under no other loader, so tapmalloc joins it there.
const ON_SID: &[&str] = &["glibc-sid", "tapmalloc-sid"];

/// The entries of a service's race.
pub fn for_services() -> impl Iterator<Item = &'static str> {
    let with_threads = WITH_THREADS.iter().map(|&(name, _)| name);
    KNOWN.iter().copied().chain(with_threads)
}

/// The entries of a race for time. Ours is last, and so is the control.
pub fn for_race() -> impl Iterator<Item = &'static str> {
    let peers = KNOWN.iter().filter(|&&name| name != OURS);
    peers.chain(ON_SID).copied().chain([OURS])
}

/// Who races.
#[derive(Args)]
pub struct Field {
    /// Any of glibc, jemalloc, tcmalloc, mimalloc, snmalloc, tapmalloc, glibc-sid,
    /// tapmalloc-sid, jemalloc-background and tapmalloc-background; ratios are to
    /// the first [default: the first six, and more or fewer for some commands]
    #[arg(short, long, value_delimiter = ',', value_name = "NAMES")]
    allocators: Vec<String>,
    /// One more entry: a shared library or one of the names above, with variables
    /// for it alone, as in old=/tmp/old.so or checked=tapmalloc,TAPMALLOC_CHECK=1
    #[arg(
        short,
        long = "library",
        value_name = "NAME=LIBRARY[,VARIABLE=VALUE...]"
    )]
    libraries: Vec<String>,
}

#[derive(Clone)]
pub struct Allocator {
    pub name: String,
    /// The version or the file, for the report.
    pub origin: String,
    pub library: PathBuf,
    /// The usual build, if `library` is one that runs under valgrind alone.
    pub outside_valgrind: Option<PathBuf>,
    /// See [`Launch::loader`].
    loader: Vec<OsString>,
    /// Its feature in the Rust programs. Without one, they use it through `System`.
    pub rust_feature: Option<&'static str>,
    pub settings: Vec<String>,
}

impl Field {
    /// Says who races if the user did not.
    pub fn default_to(&mut self, names: impl IntoIterator<Item = &'static str>) {
        if self.allocators.is_empty() {
            self.allocators.extend(names.into_iter().map(String::from));
        }
    }

    /// Finds or builds every entry, and proves that it serves `malloc`.
    pub fn gather(&self, cache: &Cache, for_valgrind: bool) -> Result<Vec<Allocator>> {
        let all: Vec<_> = for_services().chain(ON_SID.iter().copied()).collect();
        check_names("allocator", &self.allocators, &all)?;
        let mut names: Vec<&str> = self.allocators.iter().map(String::as_str).collect();
        if names.is_empty() {
            names.extend(KNOWN);
        }
        let known = names.iter().map(|name| find(cache, name, for_valgrind));
        let extra = self.libraries.iter();
        let extra = extra.map(|entry| parse(cache, entry, for_valgrind));
        admit(cache, known.chain(extra), for_valgrind)
    }

    /// The same, from among a bundle's allocators.
    pub fn choose(&self, cache: &Cache, mut bundled: Vec<Allocator>) -> Result<Vec<Allocator>> {
        ensure!(
            self.libraries.is_empty(),
            "give --library when you make the bundle"
        );
        let names: Vec<_> = bundled.iter().map(|one| one.name.as_str()).collect();
        check_names("allocator", &self.allocators, &names)?;
        bundled.retain(|one| self.allocators.is_empty() || self.allocators.contains(&one.name));
        admit(cache, bundled.into_iter().map(Ok), false)
    }
}

fn admit(
    cache: &Cache,
    allocators: impl Iterator<Item = Result<Allocator>>,
    for_valgrind: bool,
) -> Result<Vec<Allocator>> {
    let mut all: Vec<Allocator> = Vec::new();
    for allocator in allocators {
        let allocator = allocator?;
        let name = &allocator.name;
        let repeated = all.iter().any(|other| other.name == *name);
        ensure!(!repeated, "two entries are called {name}: rename one");
        allocator
            .prove(cache, for_valgrind)
            .with_context(|| format!("{name} ({}) does not serve malloc", allocator.origin))?;
        all.push(allocator);
    }
    Ok(all)
}

fn parse(cache: &Cache, entry: &str, for_valgrind: bool) -> Result<Allocator> {
    let mut parts = entry.split(',');
    let first = parts.next().and_then(|first| first.split_once('='));
    let settings: Vec<String> = parts.map(String::from).collect();
    let (name, library) = first
        .filter(|(name, _)| !name.is_empty() && settings.iter().all(|one| one.contains('=')))
        .with_context(|| format!("write `{entry}` as NAME=LIBRARY[,VARIABLE=VALUE...]"))?;
    let mut allocator = find(cache, library, for_valgrind)?;
    allocator.name = name.into();
    allocator.origin = [vec![allocator.origin], settings.clone()]
        .concat()
        .join(", ");
    allocator.settings.extend(settings);
    Ok(allocator)
}

fn find(cache: &Cache, name: &str, for_valgrind: bool) -> Result<Allocator> {
    if let Some((_, entry)) = WITH_THREADS.iter().find(|(known, _)| *known == name) {
        return parse(cache, &format!("{name}={entry}"), for_valgrind);
    }
    if let Some(plain) = name.strip_suffix(SID).filter(|_| ON_SID.contains(&name)) {
        ensure!(!for_valgrind, "{name} does not run under valgrind");
        return on_sid(cache, find(cache, plain, false)?);
    }
    let installed = |file, package| -> Result<_> {
        let mut query = Command::new("dpkg-query");
        let version = output(query.args(["--show", "--showformat=${Version}\n", package]));
        let version = version.as_deref().unwrap_or("").lines().next();
        let origin = version.unwrap_or(file).to_owned();
        Ok((peers::installed(file, package)?, origin))
    };
    let (library, origin) = match name {
        "glibc" => installed("libc.so.6", "libc6")?,
        "jemalloc" => installed("libjemalloc.so.2", "libjemalloc2")?,
        "tcmalloc" => installed("libtcmalloc_minimal.so.4", "libtcmalloc-minimal4")?,
        "mimalloc" => (peers::mimalloc(cache)?, peers::version("libmimalloc-sys")?),
        "snmalloc" => (
            peers::snmalloc(cache, for_valgrind)?,
            peers::version("snmalloc-sys")?,
        ),
        OURS => (
            cache.workspace_file("libtapmalloc.so", &["--package=tapmalloc-shim"])?,
            env!("CARGO_PKG_VERSION").into(),
        ),
        path => match Path::new(path).canonicalize() {
            Ok(library) => (library, path.into()),
            Err(error) => bail!("cannot use the library {path}: {error}"),
        },
    };
    let is_narrowed = for_valgrind && name == "snmalloc";
    let features = ["mimalloc", "snmalloc", OURS];
    Ok(Allocator {
        name: name.into(),
        origin,
        library,
        outside_valgrind: is_narrowed
            .then(|| peers::snmalloc(cache, false))
            .transpose()?,
        loader: Vec::new(),
        rust_feature: features.into_iter().find(|feature| *feature == name),
        settings: Vec::new(),
    })
}

fn on_sid(cache: &Cache, mut allocator: Allocator) -> Result<Allocator> {
    let (folder, version) = peers::newest_glibc(cache)?;
    let is_loader = |path: &PathBuf| path.to_string_lossy().contains("/ld-linux-");
    let mut files = folder.read_dir()?.flatten().map(|entry| entry.path());
    let loader = files.find(is_loader).context("sid's glibc has no loader")?;
    if allocator.is_glibc() {
        (allocator.library, allocator.origin) = (folder.join("libc.so.6"), version);
    } else {
        allocator.origin += &format!(", on glibc {version}");
    }
    allocator.name += SID;
    allocator.loader = vec![loader.into(), "--library-path".into(), folder.into()];
    Ok(allocator)
}

/// Enters one allocator a second time. How far the two differ is the noise.
pub fn add_control(allocators: &mut Vec<Allocator>, name: Option<&str>) -> Result<()> {
    let chosen = match name {
        Some("none") => return Ok(()),
        Some(name) => allocators.iter().find(|one| one.name == name),
        None => allocators.last(),
    };
    let mut control = chosen
        .context("--control takes an allocator that is in the race, or none")?
        .clone();
    control.name += CONTROL;
    allocators.push(control);
    Ok(())
}

impl Allocator {
    pub fn preloaded(entry: Entry, library: PathBuf, settings: Vec<String>) -> Self {
        Self {
            name: entry.name,
            origin: entry.origin,
            library,
            outside_valgrind: None,
            loader: Vec::new(),
            rust_feature: None,
            settings,
        }
    }

    /// The `NAME=VALUE` pairs that put one of our programs on this allocator.
    pub fn variables(&self) -> Vec<String> {
        if self.is_glibc() {
            self.settings.clone()
        } else {
            self.variables_for_any_program()
        }
    }

    /// These preload glibc too, or a program that is linked to jemalloc, as Debian's
    /// Redis is, would stay on it.
    pub fn variables_for_any_program(&self) -> Vec<String> {
        let preload = format!("LD_PRELOAD={}", self.library.display());
        [vec![preload], self.settings.clone()].concat()
    }

    /// How to start the Rust programs on this allocator: variables, and the binary.
    pub fn rust_programs(&self, cache: &Cache) -> Result<(Vec<String>, OsString)> {
        let binary = format!("on-{}", self.rust_feature.unwrap_or("system"));
        let features = self.rust_feature.unwrap_or("");
        let package = "--package=tapmalloc-bench-programs";
        let arguments = [package, "--bin", &binary, "--features", features];
        let program = cache.workspace_file(&binary, &arguments)?;
        let variables = match self.rust_feature {
            Some(_) => self.settings.clone(),
            None => self.variables(),
        };
        Ok((variables, program.into()))
    }

    pub fn is_glibc(&self) -> bool {
        self.library.ends_with("libc.so.6")
    }

    fn is(&self, file: &str) -> bool {
        let path = Path::new(file).canonicalize();
        path.is_ok_and(|path| path == self.library)
    }

    /// The caller adds the command.
    pub fn launch(&self, kind: Kind) -> Launch {
        Launch {
            allocator: self.name.clone(),
            kind,
            variables: self.variables(),
            loader: self.loader.clone(),
            command: Vec::new(),
            limit_seconds: 60,
        }
    }

    pub fn entry(&self) -> Entry {
        Entry {
            name: self.name.clone(),
            origin: self.origin.clone(),
        }
    }

    fn prove(&self, cache: &Cache, for_valgrind: bool) -> Result<()> {
        let mut probe = self.launch(Kind::Workload);
        probe.command.push(cache.program("tools/probe.c")?.into());
        if for_valgrind {
            probe.under_valgrind(&["--tool=none"]);
        }
        let answer = String::from_utf8(probe.run(cache)?.output)?;
        for (subject, found) in answer.lines().filter_map(|line| line.split_once(' ')) {
            if subject == "heap" {
                let expected = if self.is_glibc() { "glibc" } else { "other" };
                ensure!(found == expected, "the heap behind it is {found}");
            } else {
                ensure!(self.is(found), "{subject} comes from {found}");
            }
        }
        Ok(())
    }

    /// Has the loader bind `program` without running it, to show that it has no
    /// allocator of its own that the preloaded one would lose to.
    pub fn prove_in(&self, program: &Path) -> Result<()> {
        let mut loader = Command::new("env");
        loader.args(self.variables_for_any_program());
        loader.args(["LD_TRACE_LOADED_OBJECTS=1", "LD_WARN=1"]);
        loader.args(["LD_BIND_NOW=1", "LD_DEBUG=bindings"]);
        let log = loader.args(&self.loader).arg(program).output()?.stderr;
        let bound = String::from_utf8_lossy(&log)
            .lines()
            .filter(|line| line.contains("symbol `malloc'"))
            .filter_map(|line| line.split_once("] to ")?.1.split_once(" ["))
            .any(|(file, _)| self.is(file));
        let (name, program) = (&self.name, program.display());
        ensure!(bound, "{program} does not take malloc from {name}");
        Ok(())
    }
}
