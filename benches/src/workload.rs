//! The table of workloads.

use std::ffi::OsString;
use std::path::PathBuf;
use std::process::Command;

use anyhow::{Context, Result};

use crate::allocator::Allocator;
use crate::cache::{Cache, output};
use crate::launch::{Kind, Launch};
use crate::names::check_names;

pub enum Workload {
    /// A file in `synthetic/`.
    Synthetic(&'static str),
    /// A name, and a command that runs in `real/`.
    Real(&'static str, &'static [&'static str]),
    /// A name whose part after `rust-` is the argument of the Rust programs.
    Rust(&'static str),
}

use Workload::{Real, Rust, Synthetic};

const ALL: &[Workload] = &[
    Synthetic("short-lived.c"),
    Synthetic("batches.c"),
    Synthetic("live-set.c"),
    Synthetic("producer-consumer.c"),
    Synthetic("server.c"),
    Synthetic("mixed-threads.c"),
    Synthetic("migration.c"),
    Synthetic("middle-blocks.c"),
    Synthetic("large-buffers.c"),
    Synthetic("realloc-growth.c"),
    Synthetic("false-sharing.c"),
    Synthetic("phases.c"),
    Synthetic("containers.cpp"),
    Real("python", &["python3", "-B", "objects.py"]),
    Real("lua", &["lua5.4", "tables.lua"]),
    Real("perl", &["perl", "hashes.pl"]),
    Real("g++", &["g++", "-O2", "-S", "-o-", "templates.cpp"]),
    Real("z3", &["z3", "factors.smt2"]),
    Real("sqlite", &["sqlite3", ":memory:", ".read orders.sql"]),
    Real("redis", &["redis-server"]),
    Rust("rust-json"),
    Rust("rust-btree"),
    Rust("rust-channels"),
];

/// Sends Python's objects to `malloc`, and fixes the order of hash tables.
const VARIABLES: &[&str] = &[
    "PYTHONMALLOC=malloc",
    "PYTHONHASHSEED=0",
    "PERL_HASH_SEED=0",
];

/// The workloads that `names` or their groups call for; all for no name.
pub fn choose(names: &[String]) -> Result<Vec<&'static Workload>> {
    let mut known = vec!["synthetic", "real", "rust"];
    known.extend(ALL.iter().map(Workload::name));
    check_names("workload", names, &known)?;
    let named = |name: &str| names.is_empty() || names.iter().any(|asked| asked == name);
    let chosen = |one: &&Workload| named(one.name()) || named(one.group());
    Ok(ALL.iter().filter(chosen).collect())
}

impl Workload {
    pub fn name(&self) -> &'static str {
        match *self {
            Synthetic(file) => file.split_once('.').map_or(file, |(stem, _)| stem),
            Real(name, _) | Rust(name) => name,
        }
    }

    pub fn group(&self) -> &'static str {
        match self {
            Synthetic(_) => "synthetic",
            Real(..) => "real",
            Rust(_) => "rust",
        }
    }

    /// Builds or finds the program, and says how to run it on `allocator`.
    pub fn launch(&self, cache: &Cache, allocator: &Allocator) -> Result<Launch> {
        let mut launch = allocator.launch(Kind::Workload);
        match *self {
            Synthetic(file) => {
                let program = cache.program(&format!("synthetic/{file}"))?;
                launch.command.push(program.into());
            }
            Real(name, command) => {
                let program = locate(command[0])?;
                allocator.prove_in(&program)?;
                launch.variables = allocator.variables_for_any_program();
                launch.command.push(program.into());
                launch
                    .command
                    .extend(command[1..].iter().map(OsString::from));
                launch
                    .variables
                    .extend(VARIABLES.iter().map(|&one| one.into()));
                if name == "redis" {
                    launch.kind = Kind::Redis;
                }
            }
            Rust(name) => {
                let (variables, program) = allocator.rust_programs(cache)?;
                launch.variables = variables;
                launch.command = vec![program, name.trim_start_matches("rust-").into()];
            }
        }
        Ok(launch)
    }
}

fn locate(program: &str) -> Result<PathBuf> {
    if program == "python3" {
        // Version managers put a shell script in its place.
        let ask = ["-c", "import sys; print(sys.executable)"];
        return Ok(output(Command::new(program).args(ask))?.trim().into());
    }
    std::env::split_paths(&std::env::var_os("PATH").unwrap_or_default())
        .map(|folder| folder.join(program))
        .find(|path| path.is_file())
        .with_context(|| format!("{program} is missing: install it, or choose other --workloads"))
}
