//! Finds other people's programs, and generates the inputs that are too large to keep.

use std::ffi::OsString;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result};

use crate::allocator::Allocator;
use crate::cache::{Cache, output, source};
use crate::launch::{Kind, Launch};

/// Sends Python's and PHP's objects to `malloc`, and fixes the order of hash tables.
const VARIABLES: &[&str] = &[
    "PYTHONMALLOC=malloc",
    "USE_ZEND_ALLOC=0",
    "PYTHONHASHSEED=0",
    "PERL_HASH_SEED=0",
];

/// `command` is words between spaces, and runs in `real/`. A word `@NAME` stands for
/// the file that `real/generate.py` makes under that name.
pub fn launch(cache: &Cache, allocator: &Allocator, command: &str) -> Result<Launch> {
    let mut words = command.split(' ');
    let name = words.next().unwrap_or_default();
    let mut launch = allocator.launch(match name {
        "redis-server" => Kind::Redis,
        "pdns_server" => Kind::Dns,
        _ => Kind::Workload,
    });
    launch.command = locate(name)?;
    allocator.prove_in(Path::new(&launch.command[0]))?;
    for word in words {
        launch.command.push(match word.strip_prefix('@') {
            Some(input) => generate(cache, input)?.into(),
            None => word.into(),
        });
    }
    launch.variables = allocator.variables_for_any_program();
    (launch.variables).extend(VARIABLES.iter().map(|&one| one.into()));
    Ok(launch)
}

fn generate(cache: &Cache, name: &str) -> Result<PathBuf> {
    let script = source("real/generate.py");
    cache.product(name, fs::read(&script)?, |folder| {
        output(Command::new("python3").arg(&script).arg(folder.join(name))).map(drop)
    })
}

/// The start of a command that runs the program itself, and no wrapper that starts it:
/// a child process would have the system's own loader, and would escape valgrind.
fn locate(program: &str) -> Result<Vec<OsString>> {
    let ask = |whom: &str, question: &[&str]| -> Result<OsString> {
        Ok(output(Command::new(whom).args(question))?.trim().into())
    };
    Ok(match program {
        "python3" => vec![ask(program, &["-c", "import sys; print(sys.executable)"])?],
        "cc1plus" => vec![
            ask("g++", &["-print-prog-name=cc1plus"])?,
            "-imultiarch".into(),
            ask("g++", &["-print-multiarch"])?,
        ],
        "rustfmt" => {
            let toolchain = PathBuf::from(ask("rustc", &["--print=sysroot"])?);
            vec![first_file(program, [toolchain.join("bin")])?]
        }
        _ => {
            let path = std::env::var_os("PATH").unwrap_or_default();
            let folders = std::env::split_paths(&path).chain(["/usr/sbin".into()]);
            vec![first_file(program, folders)?]
        }
    })
}

fn first_file(program: &str, folders: impl IntoIterator<Item = PathBuf>) -> Result<OsString> {
    let mut paths = folders.into_iter().map(|folder| folder.join(program));
    let path = paths.find(|path| path.is_file()).map(OsString::from);
    path.with_context(|| {
        format!(
            "{program} is missing: install it (see benches/README.md), or choose other --workloads"
        )
    })
}
