//! Finds or builds the other allocators' shared libraries.
//!
//! mimalloc and snmalloc come from the sources in their makers' crates, at the
//! versions in `Cargo.lock`, so the C and the Rust programs race the same code.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};
use serde_json::Value;

use crate::cache::{Cache, cargo, output, source};

const MIMALLOC_FLAGS: &[&str] = &[
    "-O3",
    "-DNDEBUG",
    "-DMI_MALLOC_OVERRIDE",
    "-DMI_SHARED_LIB",
    "-DMI_SHARED_LIB_EXPORT",
    "-fPIC",
    "-fno-builtin-malloc",
    "-ftls-model=initial-exec",
    "-fvisibility=hidden",
    "-pthread",
    "-shared",
];

const SNMALLOC_OPTIONS: &[&str] = &["-DCMAKE_BUILD_TYPE=Release", "-DSNMALLOC_BUILD_TESTING=OFF"];

/// A library that the system's package `package` installs.
pub fn installed(file: &str, package: &str) -> Result<PathBuf> {
    let found = output(Command::new("cc").arg(format!("-print-file-name={file}")))?;
    let path = Path::new(found.trim());
    ensure!(
        path.is_absolute(),
        "{file} is missing: install the package {package}, or leave it out with --allocators"
    );
    Ok(path.canonicalize()?)
}

/// The folder of Debian sid's libc and loader, and their version. It is fetched once.
pub fn newest_glibc(cache: &Cache) -> Result<(PathBuf, String)> {
    let script = source("../harness/systems/fetch");
    let system = cache.product("glibc-sid", (), |folder| {
        let mut fetch = Command::new(script);
        output(fetch.arg("glibc-sid").arg(folder.join("glibc-sid"))).map(drop)
    });
    let system = system.context("fetch it with Debian's apt, or leave it out with --allocators")?;
    let version = fs::read_to_string(system.join("version"))?;
    Ok((system.join("lib").canonicalize()?, version.trim().into()))
}

pub fn mimalloc(cache: &Cache) -> Result<PathBuf> {
    let (package, name) = ("libmimalloc-sys", "libmimalloc.so");
    cache.product(name, (version(package)?, MIMALLOC_FLAGS), |folder| {
        let sources = sources(package)?.join("mimalloc");
        let mut compiler = Command::new("cc");
        compiler.current_dir(sources).args(MIMALLOC_FLAGS);
        compiler.args(["-Iinclude", "src/static.c", "-o"]);
        output(compiler.arg(folder.join(name))).map(drop)
    })
}

/// snmalloc reserves 256 GiB for its page map, which is more than valgrind has. The
/// build `for_valgrind` maps 38 bits of address instead of 48, and is otherwise the same.
pub fn snmalloc(cache: &Cache, for_valgrind: bool) -> Result<PathBuf> {
    let (package, name) = ("snmalloc-sys", "libsnmallocshim.so");
    let inputs = (version(package)?, SNMALLOC_OPTIONS, for_valgrind);
    cache.product(name, inputs, |folder| {
        let copy = folder.join("upstream");
        let original = sources(package)?.join("upstream");
        output(Command::new("cp").arg("-R").arg(original).arg(&copy))?;
        if for_valgrind {
            let header = copy.join("src/snmalloc/pal/pal_posix.h");
            let (text, wide) = (fs::read_to_string(&header)?, "= Aal::address_bits;");
            ensure!(text.contains(wide), "pal_posix.h no longer says `{wide}`");
            fs::write(header, text.replace(wide, "= 38;"))?;
        }
        let cmake =
            |arguments: &[&str]| output(Command::new("cmake").current_dir(folder).args(arguments));
        cmake(&[&["upstream"], SNMALLOC_OPTIONS].concat())?;
        cmake(&["--build", ".", "--target", "snmallocshim"]).map(drop)
    })
}

/// The version of `package` in `Cargo.lock`.
pub fn version(package: &str) -> Result<String> {
    let lock = fs::read_to_string(source("../Cargo.lock"))?;
    lock.split_once(&format!("name = \"{package}\"\nversion = \""))
        .and_then(|(_, rest)| Some(rest.split_once('"')?.0.to_owned()))
        .with_context(|| format!("Cargo.lock has no {package}"))
}

/// Has cargo fetch `package`, and returns its folder.
fn sources(package: &str) -> Result<PathBuf> {
    let mut metadata = cargo();
    metadata.args(["metadata", "--format-version=1", "--all-features"]);
    metadata.arg("--filter-platform=host-tuple");
    let metadata: Value = serde_json::from_str(&output(&mut metadata)?)?;
    let mut packages = metadata["packages"].as_array().into_iter().flatten();
    packages
        .find(|found| found["name"] == package)
        .and_then(|found| Some(Path::new(found["manifest_path"].as_str()?).parent()?.into()))
        .with_context(|| format!("cargo does not know {package}"))
}
